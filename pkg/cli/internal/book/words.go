package book

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

func describe(spec v1alpha1.BookingSpec, zone *time.Location) string {
	room := fmt.Sprintf("%s (%d × %d)", explain.Count(spec.Pods*spec.GPUs, "GPU"), spec.Pods, spec.GPUs)
	if spec.Product != "" {
		room += " of " + spec.Product
	}
	if spec.TopologyRequired != "" {
		room += " within one " + spec.TopologyRequired
	}
	return fmt.Sprintf("%s in queue %s, from %s to %s", room, spec.Queue, times.Describe(spec.Start.In(zone)), times.Describe(spec.End().In(zone)))
}

func answered(booking *v1alpha1.Booking) bool {
	return booking.Status.Phase != "" && booking.Status.ObservedGeneration >= booking.Generation
}

// verdict puts the scheduler's answer into words. It is an error unless the booking has its room as asked.
func verdict(booking *v1alpha1.Booking, zone *time.Location) (string, error) {
	status := booking.Status
	message := strings.TrimSuffix(status.Message, ".")
	switch {
	case booking.Refused() && standing(booking):
		return "", fmt.Errorf("%s (%s).\nIt is still for %s", message, status.Reason, describe(inForce(booking), zone))
	case booking.Refused():
		return "", fmt.Errorf("it is refused, as %s: %s.\nRun the command again with other values, or remove it with: muster book %s --cancel", status.Reason, message, booking.Name)
	case !standing(booking):
		return "", fmt.Errorf("booking %s has ended; give it another --start", booking.Name)
	}
	answer := fmt.Sprintf("It is %s, on %s: %s.", strings.ToLower(string(status.Phase)), explain.Count(len(status.Nodes), "node"), listNodes(status.Nodes))
	if status.Reason != "" {
		answer += fmt.Sprintf(" %s: %s.", status.Reason, message)
	}
	return answer, nil
}

// listNodes names the first few.
func listNodes(nodes []v1alpha1.BookedNode) string {
	const most = 4
	var names []string
	for _, node := range nodes[:min(len(nodes), most)] {
		names = append(names, node.Name)
	}
	switch {
	case len(nodes) == 0:
		return "none"
	case len(nodes) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(nodes)-most)
	}
	return strings.Join(names, ", ")
}
