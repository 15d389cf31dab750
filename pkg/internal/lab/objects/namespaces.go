package objects

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Namespaces has one for each queue that has both children and jobs of its own, by the queue's name. Such a queue takes
// pods only from a namespace that is labelled with it. All other jobs are in the default namespace.
type Namespaces map[string]*v1.Namespace

// NamespacesFor returns those that the jobs need.
func NamespacesFor(jobs []trace.Job, queues []trace.Queue) Namespaces {
	parents := map[string]bool{}
	for _, queue := range queues {
		parents[queue.Spec.Parent] = true
	}
	namespaces := Namespaces{}
	for i := range jobs {
		queue := queueOf(&jobs[i])
		if parents[queue] && namespaces[queue] == nil {
			namespaces[queue] = &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: substitute(queue), Labels: map[string]string{string(keys.Queue): queue}}}
		}
	}
	return namespaces
}

// Of returns the name of a job's namespace.
func (n Namespaces) Of(job *trace.Job) string {
	if namespace := n[queueOf(job)]; namespace != nil {
		return namespace.Name
	}
	return metav1.NamespaceDefault
}

func queueOf(job *trace.Job) string { return cmp.Or(job.Settings[keys.Queue], keys.DefaultQueue) }
