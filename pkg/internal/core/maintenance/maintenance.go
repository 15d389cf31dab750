// Package maintenance reads what an administrator has declared: when a node is out of use, and that evictions are paused.
package maintenance

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Paused reports whether the namespace kube-system pauses evictions. A blocker that is misspelt in a hurry should still hold.
func Paused(system metav1.Object) bool {
	text, found := keys.PauseEvictions.Lookup(system)
	return found && !strings.EqualFold(text, "false")
}

// Window is when a node takes no work. From is zero if there is no such time, and Until if it has no end.
type Window struct{ From, Until time.Time }

// AtOnce is the From of a window that is declared as "now". A time from a clock that runs ahead would cut notices short.
var AtOnce = time.Unix(0, 0).UTC()

const atOnce = "now"

// Read returns the window that a node's annotations declare. A faulty one is zero, since a guess could evict.
func Read(annotations map[string]string) (Window, error) {
	if _, found := annotations[string(keys.DrainAt)]; !found {
		return Window{}, nil
	}
	from, err := readTime(annotations, keys.DrainAt)
	if err != nil {
		return Window{}, err
	}
	until, err := readTime(annotations, keys.DrainUntil)
	switch {
	case err != nil:
		return Window{}, err
	case !until.IsZero() && !until.After(from):
		return Window{}, fmt.Errorf("%s is not after %s", keys.DrainUntil, keys.DrainAt)
	}
	return Window{from, until}, nil
}

func readTime(annotations map[string]string, key keys.Key) (time.Time, error) {
	text, found := annotations[string(key)]
	if !found {
		return time.Time{}, nil
	}
	if key == keys.DrainAt && strings.EqualFold(text, atOnce) {
		return AtOnce, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s is %.40q, and must be a time such as 2030-01-31T22:00:00Z", key, text)
	}
	return t.UTC(), nil
}

// Annotations returns the window as it is stored.
func (w Window) Annotations() map[string]string {
	annotations := map[string]string{string(keys.DrainAt): w.start()}
	if !w.Until.IsZero() {
		annotations[string(keys.DrainUntil)] = w.Until.UTC().Format(time.RFC3339)
	}
	return annotations
}

func (w Window) start() string {
	if w.From.Equal(AtOnce) {
		return atOnce
	}
	return w.From.UTC().Format(time.RFC3339)
}

// Stands reports whether the window has begun or is still to come.
func (w Window) Stands(now time.Time) bool {
	return !w.From.IsZero() && (w.Until.IsZero() || w.Until.After(now))
}

// Begun reports whether the start of a window that stands has come.
func (w Window) Begun(now time.Time) bool { return !w.From.After(now) }

// Spares reports whether work that starts then would end before the window. A runtime of 0 is not known.
func (w Window) Spares(start time.Time, runtime time.Duration) bool {
	return runtime > 0 && !start.Add(runtime).After(w.From)
}

// String completes "maintenance …".
func (w Window) String() string {
	text := "from " + w.start()
	if !w.Until.IsZero() {
		text += " to " + w.Until.UTC().Format(time.RFC3339)
	}
	return text
}
