package replay

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// undeclared gives the queues that hold jobs and that no file declares, as the jobs spell them. The default queue may
// be among them: it exists anyway, but with its durations in real time.
func (p *Plan) undeclared() sets.Set[string] {
	names := sets.New[string]()
	for _, job := range p.jobs {
		names.Insert(cmp.Or(job.Settings[keys.Queue], keys.DefaultQueue))
	}
	for _, queue := range p.queues {
		names.Delete(queue.Name)
	}
	return names
}

func (p *Plan) createQueues(ctx context.Context, client dynamic.Interface) error {
	create := func(name string, spec v1alpha1.QueueSpec) error {
		// A trace has no namespaces, so a selector would shut every job out, or confine them all to one queue.
		spec.NamespaceSelector = nil
		queue, err := objects.Queue(name, spec, p.Speed)
		if err == nil {
			_, err = client.Resource(v1alpha1.Queues).Create(ctx, queue, metav1.CreateOptions{})
		}
		return err
	}
	for _, queue := range p.queues {
		if err := create(queue.Name, queue.Spec); err != nil {
			return fmt.Errorf("%s: %w", queue.Source, err)
		}
	}
	for _, name := range sets.List(p.undeclared()) {
		if err := create(objects.QueueName(name), v1alpha1.QueueSpec{}); err != nil {
			return fmt.Errorf("creating queue %s: %w", name, err)
		}
	}
	return nil
}

// longestMinRuntime is how long, in real time, a queue may shield a gang that has just started.
func (p *Plan) longestMinRuntime() (longest time.Duration) {
	for _, queue := range p.queues {
		if span := queue.Spec.MinRuntime; span != nil {
			longest = max(longest, p.Speed.Real(trace.Seconds(span.Seconds())))
		}
	}
	return longest
}

func (p *Plan) printUndeclared(out io.Writer) {
	names := sets.List(p.undeclared().Delete(keys.DefaultQueue))
	if len(names) == 0 {
		return
	}
	listed := strings.Join(names[:min(len(names), listLimit)], ", ")
	if len(names) > listLimit {
		listed += fmt.Sprintf(" and %d more", len(names)-listLimit)
	}
	fmt.Fprintf(out, "Created with defaults, and so with no quota, since --queues does not declare them: %s.\n", listed)
}
