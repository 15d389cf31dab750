// Package quantity reads the quantities that users write, in bounded time. Kubernetes' own parsing and arithmetic
// work out every digit, which for 1e999999999 or 1e-999999999 takes hours.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxLength is the most characters that a quantity may have.
const MaxLength = 64

// The errors of a quantity that would be too slow to work out. Each follows the quantity's text in a message.
var (
	ErrTooLong  = fmt.Errorf("is longer than the limit of %d characters", MaxLength)
	ErrExponent = errors.New("has a power of ten outside -99 to 99")
)

var largeExponent = regexp.MustCompile(`^[-+]?[\d.]*[eE][-+]?0*[1-9]\d{2,}$`)

// Check refuses text that would be too slow to work out as a quantity. What it passes need not be one.
func Check(text string) error {
	text = strings.TrimSpace(text)
	switch {
	case len(text) > MaxLength:
		return fmt.Errorf("%.20q... %w", text, ErrTooLong)
	case largeExponent.MatchString(text):
		return fmt.Errorf("%q %w", text, ErrExponent)
	}
	return nil
}

// Parse is resource.ParseQuantity for text from a user. Its error starts with that text.
func Parse(text string) (resource.Quantity, error) {
	err := Check(text)
	if err != nil {
		return resource.Quantity{}, err
	}
	parsed, err := resource.ParseQuantity(strings.TrimSpace(text))
	if err != nil {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity, such as 8, 500m or 64Gi", text)
	}
	return parsed, nil
}

// Clamp returns the quantity in units of 10^scale, rounded up, and held between 0 and a ceiling of at most 2^62.
// It is quick whatever the exponent, which Quantity.Cmp is not.
func Clamp(q resource.Quantity, scale resource.Scale, ceiling int64) int64 {
	switch {
	case q.Sign() <= 0:
		return 0
	// The margin leaves it to exact arithmetic to judge what is near the ceiling.
	case q.AsApproximateFloat64() > 1.5*float64(ceiling)*math.Pow10(int(scale)):
		return ceiling
	}
	return min(q.ScaledValue(scale), ceiling)
}
