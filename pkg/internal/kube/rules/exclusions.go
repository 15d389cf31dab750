package rules

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Exclusions lists the pod's host ports, and the keys of the required anti-affinity terms that select the pod itself.
// Pods of one class have the same terms, so any two that list a key keep each other out.
func (r *Rules) Exclusions(pod *workload.Pod) (exclusions []planner.Exclusion) {
	object, filters := r.object(pod), r.filters[pod.Profile]
	if object == nil {
		return nil
	}
	if slices.Contains(filters, names.InterPodAffinity) {
		terms, _ := fwk.GetAffinityTerms(object, fwk.GetPodAntiAffinityTerms(object.Spec.Affinity)) // PreFilter reports terms that do not parse.
		for _, term := range terms {
			// Without the namespace's labels, only a selector of all namespaces can be judged.
			if (term.Namespaces.Has(object.Namespace) || term.NamespaceSelector.Empty()) && term.Matches(object, nil) {
				exclusions = append(exclusions, planner.Exclusion{Label: fabric.Key(term.TopologyKey)})
			}
		}
	}
	if slices.Contains(filters, names.NodePorts) {
		for _, port := range schedulerutil.GetHostPorts(object) {
			address := strconv.Itoa(int(port.HostPort))
			if port.HostIP != "" {
				address = net.JoinHostPort(port.HostIP, address)
			}
			exclusions = append(exclusions, planner.Exclusion{Port: fmt.Sprintf("%s/%s", address, port.Protocol)})
		}
	}
	return exclusions
}
