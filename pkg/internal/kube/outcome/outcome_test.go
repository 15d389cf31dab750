package outcome

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestSettle(t *testing.T) {
	var (
		timeout   error = apierrors.NewTimeoutError("slow", 0)
		forbidden error = apierrors.NewForbidden(schema.GroupResource{}, "p", io.EOF)
		conflict  error = apierrors.NewConflict(schema.GroupResource{}, "p", io.EOF)
		webhook   error = apierrors.NewInternalError(errors.New(`failed calling webhook "w": down`))
	)
	// Settle must make exactly these attempts, and return the last one's error.
	for name, answers := range map[string][]error{
		"a success":                      {nil},
		"a refusal":                      {forbidden},
		"a webhook that is down":         {webhook},
		"doubts, and then a success":     {timeout, io.EOF, apierrors.NewTooManyRequests("", 0), nil},
		"a doubt outlasts a refusal":     {timeout, forbidden, nil},
		"a conflict puts an end to both": {timeout, forbidden, conflict},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempts := 0
				err := Settle(t.Context(), func() error { attempts++; return answers[attempts-1] })
				if attempts != len(answers) || !errors.Is(err, answers[len(answers)-1]) {
					t.Errorf("got %v after %d attempts", err, attempts)
				}
			})
		})
	}
}

func TestSettleGivesUpOnAServerThatStaysAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := Settle(t.Context(), func() error { return io.EOF }); !errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}
