package replay

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
)

// Prepare creates all that the jobs name: queues, namespaces, priority classes and claim templates.
func (p *Plan) Prepare(ctx context.Context, cluster *controlplane.Cluster) error {
	if err := p.createQueues(ctx, cluster.Dynamic); err != nil {
		return err
	}
	if err := p.createNamespaces(ctx, cluster.Client); err != nil {
		return err
	}
	if err := p.createPriorityClasses(ctx, cluster.Client); err != nil {
		return err
	}
	return p.createClaimTemplates(ctx, cluster.Client)
}

func (p *Plan) createNamespaces(ctx context.Context, client kubernetes.Interface) error {
	for queue, namespace := range p.namespaces {
		_, err := client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("queue %s has children, so its own jobs need a namespace that is labelled with it: %w", queue, err)
		}
		// The first pods could come before the controller has made this, and their Job would then back off.
		account := &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		_, err = client.CoreV1().ServiceAccounts(namespace.Name).Create(ctx, account, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the service account of namespace %s: %w", namespace.Name, err)
		}
	}
	return nil
}

func (p *Plan) createPriorityClasses(ctx context.Context, client kubernetes.Interface) error {
	created := sets.New[int32](0)
	for _, job := range p.jobs {
		if created.Has(job.Priority) {
			continue
		}
		created.Insert(job.Priority)
		if _, err := client.SchedulingV1().PriorityClasses().Create(ctx, objects.PriorityClass(job.Priority), metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating a class for priority %d: %w", job.Priority, err)
		}
	}
	return nil
}

func (p *Plan) createClaimTemplates(ctx context.Context, client kubernetes.Interface) error {
	created := sets.New[types.NamespacedName]()
	for _, job := range p.jobs {
		if job.Claim == nil || job.obstacle != "" {
			continue
		}
		name := types.NamespacedName{Namespace: p.namespaces.Of(job.Job), Name: job.Claim.Name}
		if created.Has(name) {
			continue
		}
		created.Insert(name)
		template := job.Claim.DeepCopy()
		template.Namespace = name.Namespace
		_, err := client.ResourceV1().ResourceClaimTemplates(name.Namespace).Create(ctx, template, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("creating the claim template of job %s: %w", job.Name, err)
		}
	}
	return nil
}

// Submission is a Job, and how long after the first it is due.
type Submission struct {
	After time.Duration
	Job   *batchv1.Job
}

// Submissions lists the jobs that can fit, for another program to submit.
func (p *Plan) Submissions() (all []Submission) {
	for _, job := range p.jobs {
		if job.obstacle == "" {
			all = append(all, Submission{p.Speed.Real(job.Submit - p.origin()), p.object(job)})
		}
	}
	return all
}

func (p *Plan) object(job plannedJob) *batchv1.Job {
	object := objects.Job(job.Job, job.gang, p.levels, p.Speed)
	object.Namespace = p.namespaces.Of(job.Job)
	if job.Claim != nil {
		objects.UseClaim(&object.Spec.Template.Spec, job.Claim)
	}
	return object
}
