package drain

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
)

func readWindow(at, length string, now time.Time) (window maintenance.Window, err error) {
	window.From, err = readStart(at, now)
	if err != nil || length == "" {
		return window, err
	}
	duration, ok := times.ReadDuration(length)
	if !ok || duration < time.Second {
		return window, fmt.Errorf("--for is %q; give a duration such as 90m, 4h or 2d", length)
	}
	window.Until = window.From.Add(duration)
	if window.From.Equal(maintenance.AtOnce) {
		window.Until = now.Add(duration)
	}
	return window, nil
}

// readStart takes times without a zone in that of now.
func readStart(text string, now time.Time) (time.Time, error) {
	tidy := strings.TrimSpace(text)
	if tidy == "" || strings.EqualFold(tidy, "now") {
		return maintenance.AtOnce, nil
	}
	start, ok := times.ReadFuture(tidy, now)
	switch {
	case !ok:
		return start, fmt.Errorf("--at is %q; give a time such as '2030-01-31 22:00', 2030-01-31T22:00:00Z, 22:00 or 'friday 22:00', or a wait such as 2h or 3d", text)
	case !start.After(now):
		return start, fmt.Errorf("--at is %s, which has passed; leave it out to drain now", start.Format(time.RFC3339))
	}
	return start, nil
}
