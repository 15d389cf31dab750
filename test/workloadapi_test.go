package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// group declares a PodGroup, or a CompositePodGroup if it has no pods. A path such as "top/left" names its parent, and a minimum of 0 is the basic policy.
func (c *cluster) group(path string, minimum int, spec string, pods ...peerPods) {
	c.t.Helper()
	parent, name, nested := strings.Cut(path, "/")
	if nested {
		spec = "parentCompositePodGroupName: " + parent + ", " + spec
	} else {
		name = parent
	}
	kind, count, policy := nativeGroup, "minCount", "basic: {}"
	if len(pods) == 0 {
		kind, count = compositeGroup, "minGroupCount"
	}
	if minimum > 0 {
		policy = fmt.Sprintf("gang: {%s: %d}", count, minimum)
	}
	c.declare(kind, name, fmt.Sprintf("workloadRef: {workloadName: w, templateName: %s}, schedulingPolicy: {%s}, %s", name, policy, spec))
	for _, p := range pods {
		p.name, p.spec = name, "schedulingGroup: {podGroupName: "+name+"}, "+p.spec
		c.submitPeers(p)
	}
}

func under(level string) string { return "schedulingConstraints: {topology: [{key: " + level + "}]}" }

// testWorkloadAPI follows the cases of Kubernetes' own integration tests of PodGroups.
func testWorkloadAPI(t *testing.T, plane *controlPlane) {
	three, tooLarge := peerPods{pods: 3, gpus: 1}, peerPods{pods: 3, gpus: 9}

	plane.run(t, "a tree of groups starts the branches that can", func(c *cluster) {
		c.fleet(1, 3)
		c.group("top", 2, "")
		c.group("top/left", 2, "")
		c.group("top/middle", 0, "")
		c.group("top/right", 2, "")
		c.group("left/pg1", 3, "", three)
		c.group("left/pg2", 3, "", tooLarge)
		c.group("left/pg3", 3, "", three)
		c.group("middle/pg4", 0, "", three)
		c.group("middle/pg5", 3, "", three)
		c.group("right/pg6", 3, "", three)
		c.group("right/pg7", 3, "", tooLarge)
		c.schedule("")
		for _, name := range []string{"pg1", "pg3", "pg4", "pg5"} {
			c.bound(name, 3)
			c.expectGroupStatus(nativeGroup, name, "status:True")
		}
		for _, name := range []string{"pg2", "pg6", "pg7"} {
			c.expectWaiting(name, "gang top has its minimum")
			c.expectGroupStatus(nativeGroup, name, "status:False")
		}
	})

	plane.run(t, "the groups under a basic one are gangs by themselves", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.group("top", 0, "")
		c.group("top/pg1", 3, "", tooLarge)
		c.group("top/pg2", 3, "", three)
		c.bound("pg2", 3)
		c.expectWaiting("pg1", "gang pg1 needs")
	})

	plane.run(t, "a group waits for its parent, and that for its children", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.group("top/pg1", 3, "", three)
		c.expectWaiting("pg1", `lies in CompositePodGroup "top", which does not exist`)
		c.group("top", 2, "")
		c.expectWaiting("pg1", "has pods of 1 of the 2 subgroups that top needs")
		c.group("top/pg2", 0, "", three)
		c.bound("pg1", 3)
		c.bound("pg2", 3)
	})

	plane.run(t, "each level of groups has its topology, and evicts for it by the priority at the top", func(c *cluster) {
		const important = ", priorityClassName: urgent"
		c.fleet(4, 2)
		c.submit(gang{name: "fixed", pods: 1, gpus: 8, spec: "nodeName: n0, " + urgent}, gang{name: "low", pods: 1, gpus: 8, spec: "nodeName: n7"})
		c.schedule("")
		c.group("top", 2, under(spine)+important)
		c.group("top/pg1", 2, under(leaf)+important, peerPods{pods: 2, gpus: 8})
		c.group("top/pg2", 2, under(leaf)+important, peerPods{pods: 2, gpus: 8})
		c.expectSpan(append(c.bound("pg1", 2), c.bound("pg2", 2)...), spine, 1)
		c.expectSpan(c.nodesOf("pg1"), leaf, 1)
		c.expectOn("fixed", "n0")
	})

	plane.run(t, "a group that is disrupted only whole loses no surplus by itself", func(c *cluster) {
		c.fleet(1, 2)
		c.schedule("")
		c.group("pg", 1, "disruptionMode: {all: {}}", peerPods{pods: 2, gpus: 8})
		c.bound("pg", 2)
		c.submit(gang{name: "urgent", pods: 1, gpus: 8, spec: urgent})
		c.bound("urgent", 1)
		eventually(c.t, "no pod of the group is left", func() bool { return len(c.nodesOf("pg")) == 0 })
	})

	plane.run(t, "pods share the claim that is made for their group", func(c *cluster) {
		c.fleet(1, 2)
		c.apply(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: fabric.example.com}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: fabric},
  spec: {driver: fabric.example.com, allNodes: true, pool: {name: fabric, generation: 1, resourceSliceCount: 1}, devices: [{name: only}]}}`)
		defer func() {
			check(c.t, c.client.ResourceV1().ResourceSlices().Delete(c.t.Context(), "fabric", metav1.DeleteOptions{}))
		}()
		claims := c.each("fabric", request("fabric.example.com", 1))
		c.schedule("")
		c.group("pg", 2, claims, peerPods{pods: 2, gpus: 8, spec: claims})
		c.awaitRunning("pg", 2)
		if made := c.allocated(""); len(made) != 1 || len(made[0].Status.ReservedFor) != 2 || made[0].OwnerReferences[0].Kind != "PodGroup" {
			c.t.Errorf("want one claim of the group, reserved for both pods, and got %+v", made)
		}
	})
}
