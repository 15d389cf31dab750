package driver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
)

type listing struct {
	metadata.ResourceInterface
	list func() ([]metav1.ObjectMeta, error)
}

func (l listing) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	objects, err := l.list()
	var list metav1.PartialObjectMetadataList
	for _, o := range objects {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: o})
	}
	return &list, err
}

func TestNewLeaderWaitsForItsCache(t *testing.T) {
	old, bound, newcomer := metav1.ObjectMeta{UID: "a", ResourceVersion: "9"}, metav1.ObjectMeta{UID: "a", ResourceVersion: "10"}, metav1.ObjectMeta{UID: "b", ResourceVersion: "11"}
	type state struct{ server, cache []metav1.ObjectMeta }
	// Each changes from the first state to the second after a minute. A nil server is away.
	for name, states := range map[string][2]state{
		"to show the last version":            {{[]metav1.ObjectMeta{bound}, []metav1.ObjectMeta{old}}, {[]metav1.ObjectMeta{bound}, []metav1.ObjectMeta{bound}}},
		"but not for what went or came since": {{[]metav1.ObjectMeta{bound}, nil}, {[]metav1.ObjectMeta{newcomer}, nil}},
		"and for the API server":              {{nil, nil}, {[]metav1.ObjectMeta{}, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				change := time.Now().Add(time.Minute)
				now := func() state {
					if time.Now().Before(change) {
						return states[0]
					}
					return states[1]
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				awaitCache(ctx, listing{list: func() ([]metav1.ObjectMeta, error) {
					if now().server == nil {
						return nil, errors.New("away")
					}
					return now().server, nil
				}}, "", func(metav1.Object) (metav1.Object, error) {
					if len(now().cache) == 0 {
						return nil, errors.New("not found")
					}
					return &now().cache[0], nil
				})
				if late := time.Since(change); late < 0 || late > lastRelist {
					t.Errorf("it went on %s after the change", late)
				}
			})
		})
	}
}
