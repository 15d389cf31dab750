// Package overviewtest builds the objects of a cluster from scraps of YAML.
package overviewtest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// Now is when every cluster is looked at. Its pods are 10 minutes old, unless they say otherwise.
var Now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// Ago writes a time before Now.
func Ago(d time.Duration) string { return Now.Add(-d).Format(time.RFC3339) }

// Cluster has its pods in the namespace "team". Each object's UID is its name.
type Cluster struct {
	overview.Objects
	// Workloads are the owners and groups, by kind/name. Unless Blind is set, the store finds them.
	Workloads map[string]*unstructured.Unstructured
	Blind     bool
	t         testing.TB
}

// New returns an empty cluster.
func New(t testing.TB) *Cluster {
	return &Cluster{t: t, Workloads: map[string]*unstructured.Unstructured{}}
}

// Owners is the store of the cluster's workloads.
func (c *Cluster) Owners(ref kinds.Reference) (*kinds.Object, error) {
	if c.Blind {
		return nil, errors.New("cannot be read")
	}
	if object := c.Workloads[ref.Kind+"/"+ref.Name]; object != nil && (ref.UID == "" || ref.UID == object.GetUID()) {
		return kinds.Read(object, [][]string{{"spec"}, {"status"}}), nil
	}
	return nil, survey.ErrAbsent
}

// Build looks at the cluster.
func (c *Cluster) Build() *overview.Overview { return overview.Build(&c.Objects, Now) }

// Forbid makes gaps. The caller leaves those objects out.
func (c *Cluster) Forbid(resources ...overview.Resource) {
	for _, resource := range resources {
		c.Gaps = append(c.Gaps, overview.Gap{Resource: resource, Cause: overview.Forbidden})
	}
}

// Add appends an object, with each scrap laid over those before it.
func Add[T any](c *Cluster, list *[]*T, scraps ...string) *T {
	c.t.Helper()
	object := new(T)
	for _, scrap := range scraps {
		if err := yaml.UnmarshalStrict([]byte("{"+scrap+"}"), object); err != nil {
			c.t.Fatalf("%s: %v", scrap, err)
		}
	}
	*list = append(*list, object)
	return object
}

// Node adds one that is ready, and whose device plugin offers that many GPUs.
func (c *Cluster) Node(name string, gpus int, scraps ...string) *corev1.Node {
	c.t.Helper()
	base := fmt.Sprintf(`metadata: {name: %s}, status: {allocatable: {nvidia.com/gpu: %d}, conditions: [{type: Ready, status: "True"}]}`, name, gpus)
	return Add(c, &c.Nodes, append([]string{base}, scraps...)...)
}

// Pod adds one of Muster's that waits.
func (c *Cluster) Pod(name string, gpus int, scraps ...string) *corev1.Pod {
	c.t.Helper()
	base := fmt.Sprintf(`metadata: {name: %[1]s, uid: %[1]s, namespace: team, creationTimestamp: %q}, status: {phase: Pending},
		spec: {schedulerName: muster, containers: [{name: main, resources: {requests: {nvidia.com/gpu: %d}}}]}`, name, Ago(10*time.Minute), gpus)
	return Add(c, &c.Pods, append([]string{base}, scraps...)...)
}

// Queue adds one on which the scheduler has reported.
func (c *Cluster) Queue(name, parent string, quota, entitlement, used int, scraps ...string) {
	c.t.Helper()
	base := fmt.Sprintf(`metadata: {name: %s}, spec: {parent: %q}, status: {quota: {gpu: %d}, entitlement: {gpu: %d}, used: {gpu: %d}, waiting: {gpu: 0},
		conditions: [{type: Valid, status: "True", reason: Valid}]}`, name, parent, quota, entitlement, used)
	Add(c, &c.Queues, append([]string{base}, scraps...)...)
}

// Booking adds a new one, of 128 GPUs for the queue vision, that starts after that time and lasts two days.
func (c *Cluster) Booking(name string, after time.Duration, phase v1alpha1.BookingPhase, scraps ...string) {
	c.t.Helper()
	spec := fmt.Sprintf("{queue: vision, pods: 16, gpus: 8, start: %q, duration: 48h}", Ago(-after))
	all := []string{fmt.Sprintf("metadata: {name: %s, creationTimestamp: %q}, spec: %s, status: {phase: %q}", name, Ago(time.Minute), spec, phase)}
	if phase != "" && phase != v1alpha1.BookingRefused {
		all = append(all, "status: {accepted: "+spec+"}")
	}
	Add(c, &c.Bookings, append(all, scraps...)...)
}

// Report adds a GPUNode of that age, whose agent means to write every 100 s. It gives the utilisation of pods, by name.
func (c *Cluster) Report(node string, age time.Duration, gpus string, percents map[string]int) {
	c.t.Helper()
	report := Add(c, &c.GPUNodes, fmt.Sprintf(`metadata: {name: %s}, status: {heartbeat: %q, heartbeatEvery: 100s, gpus: [%s]}`, node, Ago(age), gpus))
	for name, percent := range percents {
		activity := v1alpha1.PodActivity{Namespace: "team", Name: name, UID: types.UID(name), Activity: v1alpha1.Busy, Utilization: &percent}
		if percent == 0 {
			activity.Activity = v1alpha1.Idle
		}
		report.Status.Pods = append(report.Status.Pods, activity)
	}
}

// Workload adds an owner. Its metadata and the rest are entries of YAML maps.
func (c *Cluster) Workload(apiVersion, kind, name, metadata, rest string) {
	c.t.Helper()
	var list []*unstructured.Unstructured
	c.Workloads[kind+"/"+name] = Add(c, &list, fmt.Sprintf(`apiVersion: %s, kind: %s, metadata: {name: %[3]s, uid: %[3]s, namespace: team, %s}, %s`, apiVersion, kind, name, metadata, rest))
}

// InGang is a scrap of a pod.
func InGang(name string, size int) string {
	return fmt.Sprintf(`metadata: {annotations: {muster.dev/gang: %q, muster.dev/gang-size: "%d"}}`, name, size)
}

// Owner is the entry of metadata that names a controller.
func Owner(apiVersion, kind, name string) string {
	return fmt.Sprintf(`ownerReferences: [{apiVersion: %s, kind: %s, name: %[3]s, uid: %[3]s, controller: true}]`, apiVersion, kind, name)
}

// OwnedBy is a scrap of a pod.
func OwnedBy(apiVersion, kind, name string) string {
	return "metadata: {" + Owner(apiVersion, kind, name) + "}"
}

// Bound is the scrap of a pod that Muster has placed, and that runs. The terms are entries of JSON.
func Bound(node, terms string) string {
	return fmt.Sprintf(`metadata: {annotations: {placement.muster.dev/run: first, placement.muster.dev/terms: %q}}, spec: {nodeName: %s}, status: {phase: Running}`, "{"+terms+"}", node)
}

// Refused is the scrap of a pod that says why it waits.
func Refused(reason, message string) string {
	return fmt.Sprintf(`status: {conditions: [{type: PodScheduled, status: "False", reason: %s, message: %q}]}`, reason, message)
}
