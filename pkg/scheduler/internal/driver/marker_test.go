package driver

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAMarkerIsProofOnlyOnceTheWatchShowsBothWrites(t *testing.T) {
	for name, c := range map[string]struct {
		lag     time.Duration
		refused bool
		passes  bool
	}{
		"a watch that is a little behind": {lag: markerWithin / 2, passes: true},
		"a watch that is far behind":      {lag: time.Minute},
		"a write that is refused":         {refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var written []time.Time
				var mark *string
				write := marker(func(_ context.Context, value *string) (metav1.Object, error) {
					if c.refused {
						return nil, errors.New("denied by a webhook")
					}
					mark, written = value, append(written, time.Now())
					return &metav1.ObjectMeta{ResourceVersion: strconv.Itoa(1 + len(written))}, nil
				})
				began := time.Now()
				passed := write.provesCaughtUp(t.Context(), func(metav1.Object) (metav1.Object, error) {
					version := 1
					for _, at := range written {
						if time.Since(at) >= c.lag {
							version++
						}
					}
					return &metav1.ObjectMeta{ResourceVersion: strconv.Itoa(version)}, nil
				})
				if took := time.Since(began); passed != c.passes || passed && took < 2*c.lag || took > markerWithin+time.Second {
					t.Errorf("it reported %t after %s", passed, took)
				}
				if mark != nil {
					t.Error("the mark was left on the object")
				}
			})
		})
	}
}
