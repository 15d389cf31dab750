// Package outcome tells a write that the API server refused from one that may yet take effect.
package outcome

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	// patience is twice the time for which a lease lasts by default.
	patience = 30 * time.Second
)

// Refused reports whether the API server considered the write, and turned it down. After any other error, such as a
// timeout or a broken connection, the write may have been applied, or be on its way.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code, message := status.Status().Code, status.Status().Message
	// An admission webhook that is down shows as the server's own error, and one that denies may give any code.
	return code < http.StatusInternalServerError && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests ||
		strings.Contains(message, "failed calling webhook") || strings.Contains(message, "denied the request")
}

// Settle repeats a write until no attempt is in doubt, or for half a minute. The write must conflict with itself, so
// that only one attempt can be applied. Until it returns, the room that the write takes must not be given to another.
func Settle(ctx context.Context, write func() error) error {
	err := write()
	if err == nil || Refused(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// From here on, a mere refusal says nothing of the first attempt.
	for pause := firstPause; err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err); pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
			err = write()
		}
	}
	return err
}
