package driver

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// job is all that is kept of a Job. seen is nil unless it names a gang.
type job struct {
	metav1.ObjectMeta
	seen *event.JobSeen
}

// watchJobs reports the Jobs that name a gang, including those that have no pods left.
func watchJobs(ctx context.Context, client kubernetes.Interface, in *inbox) (*feed, error) {
	informer := batchinformers.NewJobInformer(client, metav1.NamespaceAll, 0, nil)
	if err := informer.SetTransform(toJob); err != nil {
		return nil, err
	}
	defer func() { go informer.RunWithContext(ctx) }()
	return reading[*job]{
		set: func(j *job) []event.Event {
			if j.seen == nil {
				return nil
			}
			return []event.Event{*j.seen}
		},
		gone: func(j *job) []event.Event {
			if j.seen == nil {
				return nil
			}
			return []event.Event{event.JobGone{UID: j.UID, Gang: j.seen.Gang}}
		},
		changed:  func(old, j *job) bool { return j.seen != nil && (old.seen == nil || *old.seen != *j.seen) },
		replaced: func(old, j *job) bool { return old.seen != nil && (j.seen == nil || j.seen.Gang != old.seen.Gang) },
	}.feed(informer, in)
}

func toJob(object any) (any, error) {
	whole, ok := object.(*batchv1.Job)
	if !ok {
		return object, nil
	}
	j := &job{ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion}}
	if seen, named := translation.Job(whole); named {
		j.seen = &seen
	}
	return j, nil
}
