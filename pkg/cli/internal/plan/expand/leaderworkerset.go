package expand

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const lwsPrefix = "leaderworkerset.sigs.k8s.io/"

// leaderWorkerSetSpec follows LeaderWorkerSet 0.10.
type leaderWorkerSetSpec struct {
	Replicas      *int32 `json:"replicas"`
	StartupPolicy string `json:"startupPolicy"`
	Group         struct {
		Size      *int32                         `json:"size"`
		Leader    *template                      `json:"leaderTemplate"`
		Worker    template                       `json:"workerTemplate"`
		Claims    []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
		Subgroups struct {
			Size int    `json:"subGroupSize"`
			Type string `json:"subGroupPolicyType"`
		} `json:"subGroupPolicy"`
	} `json:"leaderWorkerTemplate"`
}

func (c *Creation) leaderWorkerSet(object *unstructured.Unstructured) {
	spec := decode[withSpec[leaderWorkerSetSpec]](c, object).Spec
	group, size := &spec.Group, orOne(spec.Group.Size)
	level, subLevel := object.GetAnnotations()[lwsPrefix+"exclusive-topology"], object.GetAnnotations()[lwsPrefix+"subgroup-exclusive-topology"]
	leaders := c.child(object, statefulSetKind, object.GetName(), map[string]any{"replicas": orOne(spec.Replicas), "podManagementPolicy": "Parallel"})
	for i := range c.times(orOne(spec.Replicas)) {
		leader := c.statefulPod(leaders, &cmp.Or(group.Leader, &group.Worker).value, i, group.Claims)
		join := func(wave *Wave, pod *corev1.Pod, index int) {
			pod.Labels = merged(pod.Labels, entries{
				lwsPrefix + "name": object.GetName(), lwsPrefix + "group-index": strconv.Itoa(i),
				lwsPrefix + "worker-index": strconv.Itoa(index), lwsPrefix + "group-key": string(leader.UID),
			})
			pod.Annotations[lwsPrefix+"size"] = fmt.Sprint(size)
			if level != "" && index == 0 {
				keepApart(pod, lwsPrefix+"group-key", corev1.PodAffinityTerm{TopologyKey: level}, nil)
			}
			if each := group.Subgroups.Size; each > 0 && (index > 0 || group.Subgroups.Type != "LeaderExcluded") {
				if int(size)%each == 1 { // The leader is one more than its subgroup's size.
					index = max(0, index-1)
				}
				pod.Labels[lwsPrefix+"subgroup-index"] = strconv.Itoa(index / each)
				pod.Labels[lwsPrefix+"subgroup-key"] = string(UID(leader.UID, index/each))
				if subLevel != "" {
					keepApart(pod, lwsPrefix+"subgroup-key", corev1.PodAffinityTerm{TopologyKey: subLevel}, nil)
				}
			}
			c.create(wave, pod)
		}
		wave := c.wave()
		join(wave, leader, 0)
		if level != "" || spec.StartupPolicy == "LeaderReady" {
			wave = c.wave(wave)
			wave.Beside = level
		}
		// The leader's pod owns the workers' StatefulSet.
		workers := c.child(leaders, statefulSetKind, leader.Name, map[string]any{"replicas": size - 1, "podManagementPolicy": "Parallel"})
		workers.SetUID(UID(leader.UID, "workers"))
		workers.SetOwnerReferences(controlledByPod(leader))
		for worker := range c.times(size - 1) {
			join(wave, c.statefulPod(workers, &group.Worker.value, worker+1, group.Claims), worker+1)
		}
	}
}
