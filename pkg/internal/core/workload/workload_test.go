package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

// podWith takes Muster's keys as "gang=a,gang-size=2".
func podWith(settings string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "uid", Annotations: map[string]string{}}}
	pod.Spec.SchedulerName = keys.SchedulerName
	for setting := range strings.SplitSeq(settings, ",") {
		key, value, _ := strings.Cut(setting, "=")
		pod.Annotations[keys.Prefix+key] = value
	}
	return pod
}

func agree(settings ...string) (Spec, error) {
	var members []*Pod
	for _, s := range settings {
		members = append(members, Member(podWith(s)))
	}
	spec, err := Agree(Spec{}, members)
	if err == nil {
		err = spec.Check()
	}
	return spec, err
}

func TestFaultsNameTheKeyAndValue(t *testing.T) {
	for settings, want := range map[string]string{
		"gang=a,gang-size=abc":                                `muster.dev/gang-size is "abc" on pod p: it must be a whole number from 1 to 16384`,
		"gang=a,gang-size=0":                                  `muster.dev/gang-size is "0" on pod p: it must be a whole number from 1 to 16384`,
		"gang=a,gang-size=-2":                                 `muster.dev/gang-size is "-2" on pod p: it must be a whole number from 1 to 16384`,
		"gang=a,gang-size=":                                   `muster.dev/gang-size is "" on pod p: it must be a whole number from 1 to 16384`,
		"gang=a,gang-size=16385":                              `muster.dev/gang-size is "16385" on pod p: a gang may have at most 16384 pods`,
		"gang=a,gang-size=99999999999999999999":               `muster.dev/gang-size is "99999999999999999999" on pod p: a gang may have at most 16384 pods`,
		"topology-require=rack":                               `muster.dev/topology-require is "rack" on pod p: there is no such key`,
		"runtime=2d":                                          `muster.dev/runtime is "2d" on pod p: it must be a duration such as 90s or 1h30m, of at most 10000h`,
		"checkpoint-timeout=90000":                            `muster.dev/checkpoint-timeout is "90000" on pod p: it must be a duration such as 90s or 1h30m, of at most 24h`,
		"preemptible=no":                                      `muster.dev/preemptible is "no" on pod p: it must be "true" or "false"`,
		"gang-size=4":                                         `muster.dev/gang-size is "4" on pod p: it needs muster.dev/gang beside it, to name the gang`,
		"gang=,gang-size=1":                                   `muster.dev/gang is "" on pod p: it must be a name of 1 to 253 characters on one line`,
		"gang=a\nb,gang-size=1":                               `muster.dev/gang is "a\nb" on pod p: it must be a name of 1 to 253 characters on one line`,
		"gang=a,gang-size=2,role-size=1":                      `muster.dev/role-size is "1" on pod p: it needs muster.dev/role beside it`,
		"topology-required=one leaf":                          `muster.dev/topology-required is "one leaf" on pod p: it must be the key of a node label`,
		"segment-size=2":                                      `muster.dev/segment-size is "2", but no member has muster.dev/segment-topology`,
		"segment-topology=rack":                               `muster.dev/segment-topology is "rack", but no member has muster.dev/segment-size`,
		"topology-required=a;topology-required=b":             `members disagree on muster.dev/topology-required: it is "b" on pod p and "a" on another`,
		"gang=a,role=r,role-size=1;gang=a,role=r,role-size=2": `members disagree on muster.dev/role-size: it is "2" on pod p and "1" on another`,
	} {
		if _, err := agree(strings.Split(settings, ";")...); err == nil || err.Error() != want {
			t.Errorf("%s:\n got %v\nwant %s", settings, err, want)
		}
	}
}

func TestMembersFollowThoseThatSetAKey(t *testing.T) {
	got, err := agree("gang=a,role=launcher", "gang=a,gang-size= 3 ,role=worker,role-size=2,topology-required=rack")
	want := Spec{Profile: keys.SchedulerName, Size: 3, RoleSizes: map[Role]int{"worker": 2}, Topology: Topology{Required: "rack"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestLimitsOnMembers(t *testing.T) {
	member := Member(podWith("gang=a,gang-size=1"))
	if _, err := Agree(Spec{}, slices.Repeat([]*Pod{member}, keys.MaxGangSize)); err != nil {
		t.Error(err)
	}
	if _, err := Agree(Spec{}, slices.Repeat([]*Pod{member}, keys.MaxGangSize+1)); err == nil || !strings.Contains(err.Error(), "16384") {
		t.Errorf("too many pods: %v", err)
	}
	var unlike []*Pod
	for i := range MaxClasses + 1 {
		pod := podWith("gang=a,gang-size=1")
		pod.Spec.NodeSelector = map[string]string{"n": fmt.Sprint(i)}
		unlike = append(unlike, Member(pod))
	}
	if _, err := Agree(Spec{}, unlike); err == nil || !strings.Contains(err.Error(), "128") {
		t.Errorf("too many classes: %v", err)
	}
}

func TestAnnotationWinsOverLabel(t *testing.T) {
	pod := podWith("gang-size=3")
	pod.Labels = map[string]string{string(keys.Gang): "a", string(keys.GangSize): "2"}
	if got := Member(pod); got.Gang.Name != "a" || got.Size != 3 {
		t.Errorf("got %+v of size %d", got.Gang, got.Size)
	}
}

func TestRequestsCountAsTheKubeletDoes(t *testing.T) {
	asking := func(name corev1.ResourceName, amount string) corev1.Container {
		return corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: resource.MustParse(amount)}}}
	}
	sidecar := asking("cpu", "500m")
	sidecar.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{asking("nvidia.com/gpu", "2"), sidecar},
		Containers:     []corev1.Container{asking("cpu", "1"), asking("nvidia.com/gpu", "1"), asking("memory", "7Ei"), asking("amd.com/gpu", "0")},
	}}
	want := capacity.Resources{"cpu": 1500, "nvidia.com/gpu": 2, "memory": 1 << 48, "pods": 1}
	if diff := cmp.Diff(want, Occupant(pod).Requests); diff != "" {
		t.Error(diff)
	}
}

// Pods outlive the release that marked them, so this spelling is for ever.
func TestStoredMarks(t *testing.T) {
	stored := map[string]string{
		"placement.muster.dev/run": "first",
		"placement.muster.dev/terms": `{"gang":"a","role":"worker","guest":true,"size":4,"roleSizes":{"worker":3},"segmentSize":2,"topology":{"required":"r","segment":"s","preferred":"p"},` +
			`"queue":"q","preemptible":"true","runtime":"1h0m0s","checkpointTimeout":"1m0s"}`,
		"placement.muster.dev/rank":       "3",
		"placement.muster.dev/finished":   `{"":1,"worker":2}`,
		"placement.muster.dev/release-by": "2030-01-31T22:00:00Z",
	}
	want := Marks{Run: "first", Rank: 3, RepairBy: new(time.Date(2030, 1, 31, 22, 0, 0, 0, time.UTC)), Finished: Headcount{"": 1, "worker": 2}, Terms: &Terms{GangName: "a", Role: "worker", Backfilled: true, Spec: Spec{
		Queue: "q", Preemptible: Freely, Runtime: metav1.Duration{Duration: time.Hour}, CheckpointTimeout: metav1.Duration{Duration: time.Minute},
		Size: 4, RoleSizes: map[Role]int{"worker": 3}, SegmentSize: 2, Topology: Topology{Required: "r", Segment: "s", Preferred: "p"},
	}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: stored}, Spec: corev1.PodSpec{NodeName: "n"}}
	if diff := cmp.Diff(want, Member(pod).Marks) + cmp.Diff(stored, want.Annotations()); diff != "" {
		t.Error(diff)
	}
	pod.Spec.NodeName = ""
	if Member(pod).Marks.Run != "" {
		t.Error("the marks of an unbound pod are believed")
	}
}

func TestAPodThatShrinksKeepsItsRoomUntilTheKubeletHasShrunkIt(t *testing.T) {
	cpus := func(amount string) *corev1.ResourceRequirements {
		return &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}}
	}
	before := &corev1.Pod{Spec: corev1.PodSpec{Resources: cpus("8")}}
	shrinking := &corev1.Pod{Spec: corev1.PodSpec{Resources: cpus("2")}, Status: corev1.PodStatus{Resources: cpus("8")}}
	if diff := cmp.Diff(requestsOf(before), requestsOf(shrinking)); diff != "" {
		t.Error(diff)
	}
}
