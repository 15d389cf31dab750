package drain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/kube/jobpolicy"
)

// forecast prints what the window holds for each gang, and returns those that it would end for good.
func (s site) forecast(ctx context.Context, found occupants, window maintenance.Window, out io.Writer) (lost []string, err error) {
	if len(found.gangs) == 0 {
		_, err := fmt.Fprintln(out, "Muster runs nothing there.")
		return nil, err
	}
	table := show.Table{Header: []string{"NAMESPACE", "GANG", "PODS HERE", "OUTLOOK"}}
	for _, t := range found.gangs {
		outlook := "ends in time, if it keeps to its runtime"
		if !t.endsBefore(window) {
			loss, fatal := s.loss(ctx, t)
			outlook = cmp.Or(s.budget(ctx, t), t.notice(window)) + loss
			if fatal && t.step() == "" {
				lost = append(lost, t.name())
			}
		}
		table.Rows = append(table.Rows, []string{t[0].Namespace, t[0].Gang.Name, fmt.Sprint(len(t)), outlook})
	}
	err = table.Write(out)
	if system, err := s.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err == nil && maintenance.Paused(system) {
		fmt.Fprintln(out, "Evictions are paused, so every gang stays until they are resumed.")
	}
	return lost, err
}

func (t gangPart) endsBefore(window maintenance.Window) bool {
	return !slices.ContainsFunc(t, func(p member) bool { return !window.Spares(p.Started, cmp.Or(p.Runtime.Duration, p.Lifetime)) })
}

func (t gangPart) notice(window maintenance.Window) string {
	switch notice := t[0].CheckpointTimeout.Duration; {
	case notice == 0:
		return "evicted with no notice, since it asks for none"
	case !window.From.Equal(maintenance.AtOnce) && time.Until(window.From)-t[0].Grace < notice:
		return fmt.Sprintf("evicted after less than the %s of notice that it asks for", notice)
	default:
		return fmt.Sprintf("evicted after up to %s of notice", notice)
	}
}

// going counts the pods that are evicted, out of that many which run.
func (t gangPart) going(running int) int {
	if running-len(t) >= t[0].Size || t[0].Gang.Lone != "" {
		return len(t)
	}
	return running
}

// loss says what the gang's controller makes of an eviction, unless it just replaces the pods.
func (s site) loss(ctx context.Context, t gangPart) (text string, fatal bool) {
	if slices.ContainsFunc(t, func(p member) bool { return p.Owner.UID == "" }) {
		return "; no controller recreates its pods", true
	}
	owner := t[0].Owner
	if owner.APIVersion != "batch/v1" || owner.Kind != "Job" {
		return "", false
	}
	job, err := s.client.BatchV1().Jobs(t[0].Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return "; its Job cannot be read, and may fail of that", false
	case jobpolicy.Fails(job, t.going(max(len(t), int(job.Status.Active)))):
		return "; its Job would fail, as its podFailurePolicy asks", true
	}
	return "", false
}

// budget names one that keeps the gang as things stand. The right to read budgets is optional.
func (s site) budget(ctx context.Context, t gangPart) string {
	budgets, err := s.client.PolicyV1().PodDisruptionBudgets(t[0].Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	for _, b := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err == nil && selector.Matches(t[0].Labels) && t.going(max(len(t), int(b.Status.CurrentHealthy))) > int(b.Status.DisruptionsAllowed) {
			return fmt.Sprintf("stays while disruption budget %s lets only %d go", b.Name, b.Status.DisruptionsAllowed)
		}
	}
	return ""
}
