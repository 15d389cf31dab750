package kinds

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func TestOtherSchedulersKeys(t *testing.T) {
	c, _ := New(nil)
	const inVolcano, inKAI = "annotations: {scheduling.k8s.io/group-name: g}", "annotations: {pod-group-name: g}"
	const inB = ", labels: {kai.scheduler/subgroup-name: b}"
	const native, layers = "schedulingGroup: {podGroupName: g}", "kueue.x-k8s.io/podset-slice-required-topology-constraints: "
	const hard = "networkTopology: {mode: hard, highestTierAllowed: 1}"
	ofJob := ownedBy("batch/v1", "Job", "g") + ", "
	const job = "spec: {parallelism: 4}"
	for _, test := range []struct {
		// metadata and spec are the pod's. Whatever it refers to, but a LocalQueue, has the fields of object.
		metadata, spec, object string
		// want has all the words that describe the pod, or a part of its fault. warning is a part of the only one.
		want, warning string
	}{
		{metadata: inVolcano, want: "size=1"},
		{metadata: inVolcano, object: "spec: {minMember: 0, queue: default, networkTopology: {mode: hard}}", want: "size=1"},
		{metadata: inVolcano, object: "spec: {minMember: 3, minTaskMember: {ps: 1, worker: 2}, queue: q}", want: "size=3 roles=map[ps:1 worker:2] queue=q"},
		{metadata: inVolcano, object: "spec: {minMember: 2, minTaskMember: {ps: 1, worker: 2}}", want: "size=2"},
		{metadata: inVolcano, object: "spec: {networkTopology: {highestTierName: spine}}", want: "size=1 required=tier.muster.dev/spine"},
		{metadata: inVolcano, object: "spec: {networkTopology: {mode: soft, highestTierAllowed: 2}}", want: "size=1 preferred=tier.muster.dev/2"},
		{metadata: inVolcano, object: "spec: {subGroupPolicy: [{subGroupSize: 4, " + hard + "}, {subGroupSize: 4, " + hard + "}, {}]}", want: "size=1 segment=4 within=tier.muster.dev/1"},
		{metadata: inVolcano, object: "spec: {subGroupPolicy: [{subGroupSize: 4, " + hard + "}, {subGroupSize: 2, " + hard + "}]}", want: "use one muster.dev/segment-size"},
		{metadata: inVolcano, object: "spec: {topologyAffinity: {subGroupAffinity: {required: [{}]}}}", want: "topologyKey"},
		{metadata: inVolcano, object: `metadata: {labels: {volcano.sh/preemptable: "false"}}`, want: "size=1 preemptible=false"},
		{metadata: inVolcano, object: "spec: {minMember: 1, minResources: {cpu: 4}}", want: "size=1 roles=map[:1] late=1"},
		{metadata: inVolcano + ", labels: {volcano.sh/job-name: j}", object: "spec: {minMember: 1, minResources: {cpu: 4}}", want: "size=1"},
		{metadata: inVolcano, object: "spec: {priorityClassName: high}", want: "size=1", warning: "high, has no effect"},
		{metadata: inVolcano, spec: "priorityClassName: high", object: "spec: {priorityClassName: high}", want: "size=1"},
		{metadata: ofJob, object: `metadata: {annotations: {scheduling.volcano.sh/group-min-member: "3"}}, ` + job, want: "size=3"},
		{metadata: ofJob + `annotations: {volcano.sh/network-topology-highest-tier: "2"}`, object: job, want: "size=4 required=tier.muster.dev/2"},
		{metadata: "annotations: {volcano.sh/cooldown-time: 10m}", want: "size=1", warning: "minRuntime"},

		{metadata: inKAI, spec: "priority: 100", object: "spec: {minMember: 2, queue: default-queue}", want: "size=2 queue=default-queue preemptible=false"},
		{metadata: inKAI, spec: "priority: 100", object: "spec: {queue: q, preemptibility: preemptible}", want: "size=1 queue=q"},
		{metadata: inKAI, object: "spec: {minSubGroup: 1, subGroups: [{name: all, minSubGroup: 2}, {name: a, parent: all, minMember: 1}, {name: b, parent: all, minMember: 2}]}", want: "size=3 roles=map[a:1 b:2]"},
		{metadata: inKAI, object: "spec: {minSubGroup: 1, subGroups: [{name: a, minMember: 1}, {name: b, minMember: 2}]}", want: "needs the label kai.scheduler/subgroup-name"},
		{metadata: inKAI + inB, object: "spec: {minSubGroup: 1, subGroups: [{name: a, minMember: 1}, {name: b, minMember: 2}]}", want: "size=3 roles=map[a:1 b:2] subgroups=g:1/b:2"},
		{metadata: inKAI + inB, object: "spec: {subGroups: [{name: a, topologyConstraint: {requiredTopologyLevel: spine}}, " +
			"{name: b, parent: a, minMember: 2, topologyConstraint: {preferredTopologyLevel: rack}}]}", want: "size=2 roles=map[b:2] subgroups=a@spine/b~rack"},
		{metadata: inKAI + inB, object: "spec: {subGroups: [{name: a, parent: b}, {name: b, parent: a}]}", want: "within itself"},
		{metadata: "labels: {kai.scheduler/queue: q}", spec: "priority: 99", want: "size=1 queue=q"},
		{metadata: "labels: {runai/queue: q}", spec: "priority: 125", want: "size=1 queue=q preemptible=false"},
		{metadata: "labels: {kai.scheduler/queue: q, priorityClassName: build}", want: "size=1 queue=q", warning: "label priorityClassName"},
		{metadata: ofJob + "labels: {kai.scheduler/queue: q}", object: job, want: "size=1 queue=q"},
		{metadata: ofJob, object: "metadata: {annotations: {kai.scheduler/topology-required-placement: rack}}, " + job, want: "size=4 required=rack"},
		{metadata: `annotations: {gpu-memory: "2000"}`, want: "the annotation gpu-memory puts no GPU"},

		{metadata: ofJob, object: "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, " + job, want: "size=4 queue=q"},
		{metadata: ofJob, object: `metadata: {labels: {kueue.x-k8s.io/queue-name: default}, annotations: {kueue.x-k8s.io/job-min-parallelism: "2"}}, ` + job, want: "size=2"},
		{metadata: ofJob + "annotations: {kueue.x-k8s.io/podset-required-topology: rack}", object: job, want: "size=4 subgroups=@rack"},
		{metadata: "annotations: {kueue.x-k8s.io/podset-preferred-topology: rack, kueue.x-k8s.io/podset-group-name: both}", want: "size=1 subgroups=both~rack"},
		{metadata: `annotations: {kueue.x-k8s.io/podset-slice-required-topology: rack, kueue.x-k8s.io/podset-slice-size: "2"}`, want: "size=1 subgroups=×2@rack"},
		{metadata: "annotations: {kueue.x-k8s.io/podset-slice-required-topology: rack}", want: "needs a topology and a size"},
		{metadata: "annotations: {" + layers + `'[{"topology": "spine", "size": 6}, {"topology": "rack", "size": 3}]'}`, want: "size=1 subgroups=×6@spine/×3@rack"},
		{metadata: "annotations: {" + layers + "rack}", want: "is not JSON"},
		{metadata: "annotations: {kueue.x-k8s.io/podset-required-topology: a rack}", want: "is not the key of a node label"},
		{metadata: ofJob + "annotations: {kueue.x-k8s.io/podset-required-topology: rack, kueue.x-k8s.io/workload: w}", object: job, want: "size=4"},
		{metadata: "labels: {kueue.x-k8s.io/pod-group-name: g}", want: "needs a number in kueue.x-k8s.io/pod-group-total-count"},
		{metadata: `labels: {kueue.x-k8s.io/max-exec-time-seconds: "60", kueue.x-k8s.io/priority-class: high}`, want: "size=1 timeLimit=1m0s", warning: "priority-class has no effect"},

		{metadata: "labels: {pod-group.scheduling.sigs.k8s.io: g}", object: "spec: {minMember: 5}", want: "size=5"},
		{spec: "schedulingGroup: {podGroupName: g}", object: "spec: {schedulingPolicy: {basic: {}}}", want: "size=1"},
		{spec: native, object: "spec: {schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}}", want: "size=2 subgroups=g!"},
		{spec: native, object: "spec: {schedulingPolicy: {basic: {}}, priorityClassName: high, priority: 7}", want: "size=1 priority=7"},
		{spec: native + ", priority: 3, priorityClassName: own", object: "spec: {schedulingPolicy: {basic: {}}, priority: 0}", want: "size=1"},
		{spec: native + ", priority: 3, priorityClassName: own", object: "spec: {schedulingPolicy: {basic: {}}, priority: 7}", want: "size=1 priority=7", warning: "no effect"},
		{spec: native, object: "spec: {schedulingPolicy: {basic: {}}, parentCompositePodGroupName: g}", want: "or a circle of them"},
	} {
		var pod corev1.Pod
		var other unstructured.Unstructured
		if err := errors.Join(yaml.Unmarshal([]byte("{metadata: {name: p, "+test.metadata+"}, spec: {"+test.spec+"}}"), &pod),
			yaml.Unmarshal([]byte("{apiVersion: batch/v1, kind: Any, "+test.object+"}"), &other)); err != nil {
			t.Fatal(err)
		}
		other.SetName("g")
		other.SetUID("Job-g")
		result, _ := c.Derive(&pod, func(ref Reference) (*Object, error) {
			if ref.Kind == "LocalQueue" {
				return nil, errors.New("does not exist")
			}
			return Read(&other, c.Fields(ref.GroupKind)), nil
		})
		p := workload.Derive(&pod, result.Derivation)
		got, warnings := terms(p), strings.Join(result.Warnings, "\n")
		if result.Priority != nil {
			got += fmt.Sprint(" priority=", p.Priority)
		}
		if got != test.want && (p.Fault == nil || !strings.Contains(got, test.want)) ||
			len(result.Warnings) != min(1, len(test.warning)) || !strings.Contains(warnings, test.warning) {
			t.Errorf("%+v\ngives %q, and warns %q", test, got, warnings)
		}
	}
}

// terms leaves out what is not set.
func terms(p *workload.Pod) string {
	if p.Fault != nil {
		return p.Fault.Error()
	}
	s, late := p.Spec, 0
	s.Follow(p.Roster)
	if p.Roster != nil {
		late = len(p.Roster.Late)
	}
	var words []string
	for word := range strings.SplitSeq(fmt.Sprintf("size=%d;roles=%v;late=%d;queue=%s;preemptible=%s;required=%s;preferred=%s;segment=%d;within=%s;timeLimit=%s",
		s.Size, s.RoleSizes, late, s.Queue, s.Preemptible, s.Topology.Required, s.Topology.Preferred, s.SegmentSize, s.Topology.Segment, s.TimeLimit.Duration), ";") {
		if _, value, _ := strings.Cut(word, "="); value != "" && value != "0" && value != "0s" && value != "map[]" {
			words = append(words, word)
		}
	}
	var subgroups []string
	for _, s := range p.Subgroups {
		text := s.Name
		for _, part := range [][2]string{{"×", fmt.Sprint(s.SegmentSize)}, {":", fmt.Sprint(s.Minimum)}, {"@", string(s.Required)}, {"~", string(s.Preferred)}} {
			if part[1] != "" && part[1] != "0" {
				text += part[0] + part[1]
			}
		}
		if s.Indivisible {
			text += "!"
		}
		subgroups = append(subgroups, text)
	}
	if subgroups != nil {
		words = append(words, "subgroups="+strings.Join(subgroups, "/"))
	}
	return strings.Join(words, " ")
}
