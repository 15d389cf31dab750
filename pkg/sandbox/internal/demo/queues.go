package demo

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const gpu v1alpha1.Resource = "gpu"

// gpusOf reads a figure of a queue's status. One that has not been written is zero.
func gpusOf(amounts map[v1alpha1.Resource]v1alpha1.Amount) float64 {
	quantity, err := resource.ParseQuantity(string(amounts[gpu]))
	if err != nil {
		return 0
	}
	return quantity.AsApproximateFloat64()
}

// queuesAreCurrent reports whether each team's status has caught up with its pods.
func (s *snapshot) queuesAreCurrent() bool {
	for _, t := range teams {
		var used, waiting float64
		for _, job := range t.jobs {
			used += float64(podGPUs * len(s.inPhase(job, v1.PodRunning)))
			waiting += float64(podGPUs * len(s.inPhase(job, v1.PodPending)))
		}
		if status := s.queues[t.name]; gpusOf(status.Quota) == 0 || gpusOf(status.Used) != used || gpusOf(status.Waiting) != waiting {
			return false
		}
	}
	return true
}

// drawWithQueues follows the nodes with the GPU figures of each team's status.
func (s *snapshot) drawWithQueues(out io.Writer) error {
	if err := s.draw(out); err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\n     QUEUE\tQUOTA\tENTITLED\tUSED\tBORROWED\tWAITING\n")
	for _, t := range teams {
		status := s.queues[t.name]
		fmt.Fprint(table, "     ", t.name)
		for _, amounts := range []map[v1alpha1.Resource]v1alpha1.Amount{status.Quota, status.Entitlement, status.Used, status.Borrowed, status.Waiting} {
			fmt.Fprintf(table, "\t%s", cmp.Or(amounts[gpu], "0"))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
