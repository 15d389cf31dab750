package demo

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/agents"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// The last act: an idle notebook gives way to a training job that has no other right to its GPUs.
const (
	notebook, trainer = "notebook", "detr"
	// AgentSpeed has the agents call a pod idle after 3 seconds, and prove idleAfter at their next write.
	AgentSpeed agents.Speed = 20
	idleAfter               = 6 * time.Second
)

func (s *Story) openNotebook(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"spec":{"idleAfter":%q}}`, idleAfter)
	if _, err := s.cluster.Dynamic.Resource(v1alpha1.Queues).Patch(ctx, otherTeam.name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	// It is a bare pod, so that nothing brings it back.
	template := s.job(notebook, 1).Spec.Template
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: notebook, Annotations: map[string]string{string(keys.Queue): otherTeam.name}},
		Spec:       template.Spec,
	}
	if _, err := s.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := s.await(ctx, "the notebook to start", func(now *snapshot) bool { return now.all(v1.PodRunning, 1, notebook) }); err != nil {
		return err
	}
	job := s.job(trainer, teamPods)
	job.Spec.Template.Annotations[string(keys.Queue)] = borrower.name
	now, err := s.submitToWait(ctx, job)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n11. %s opens a notebook within its quota, and its queue has idleAfter: %s. While it works, %s's %s waits:\n\n     %s\n\n",
		otherTeam.name, idleAfter, borrower.name, trainer, now.whyWaiting(trainer))
	return now.draw(s.out)
}

func (s *Story) leaveNotebook(ctx context.Context) error {
	if err := s.annotate(ctx, kubelet.AnnotationGPUUse, "0", notebook); err != nil {
		return err
	}
	now, err := s.await(ctx, "the notebook to give way to "+trainer, func(now *snapshot) bool {
		warned, _ := now.event(string(reasons.Idle))
		evicted, _ := now.event(string(reasons.IdleReclaimed))
		return warned == notebook && evicted == notebook && len(now.gone[notebook]) > 0 && now.all(v1.PodRunning, teamPods, trainer)
	})
	if err != nil {
		return err
	}
	if !now.all(v1.PodRunning, teamPods, borrower.jobs...) {
		return fmt.Errorf("the notebook alone should have made room for %s", trainer)
	}
	_, warning := now.event(string(reasons.Idle))
	_, why := now.event(string(reasons.IdleReclaimed))
	fmt.Fprintf(s.out, "\n12. The notebook's simulated GPUs go quiet, and its node's agent reports that. It is warned and evicted, and %s starts:\n\n     %s\n     %s\n\n",
		trainer, warning, why)
	if err := now.draw(s.out); err != nil {
		return err
	}
	// That leaves a leaf for the user.
	return s.letFinish(ctx, trainer)
}
