package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const clique = "nvidia.com/gpu.clique"

// examples applies each manifest of a folder to a cluster that has been prepared for it, and runs its check.
func (p *controlPlane) examples(t *testing.T, folder string, checks map[string]func(*cluster), prepare func(c *cluster, name string)) {
	t.Helper()
	paths, err := filepath.Glob(folder + "/*.yaml")
	check(t, err)
	if len(paths) != len(checks) {
		t.Fatalf("each of %v needs a check", paths)
	}
	for _, path := range paths {
		name := filepath.Base(path)
		p.run(t, name, func(c *cluster) {
			prepare(c, name)
			c.apply(read(c.t, path))
			checks[name](c)
		})
	}
}

func TestManifests(t *testing.T) {
	checks := map[string]func(*cluster){
		"gang.yaml":       func(c *cluster) { c.expectSpan(c.bound("hello", 4), corev1.LabelHostname, 1) },
		"first.yaml":      func(c *cluster) { c.expectQueue("newcomers", "0 0 0 0 0 1 Valid") },
		"topology.yaml":   func(c *cluster) { c.expectSpan(c.bound("one-leaf", 4), leaf, 1) },
		"elastic.yaml":    func(c *cluster) { c.expectSpan(c.bound("elastic", 8), leaf, 1) },
		"serving.yaml":    func(c *cluster) { c.expectSpan(c.bound("serve", 4), leaf, 4) },
		"roles.yaml":      func(c *cluster) { c.expectSpan(append(c.bound("prefill", 2), c.bound("decode", 3)...), spine, 1) },
		"checkpoint.yaml": func(c *cluster) { c.bound("trainer", 2) },
		"idle.yaml":       func(c *cluster) { c.expectQueue("notebooks", "8 1 1 0 0 0 Valid") },
		"queues.yaml":     func(c *cluster) { c.expectQueue("vision", "51.2 0 0 0 0 0 Valid") },
		"weights.yaml":    func(c *cluster) { c.expectOn("llm", "n9") },
		"segments.yaml": func(c *cluster) {
			nodes := c.bound("pipeline", 6)
			c.expectSpan(nodes, spine, 1)
			c.expectSpan(nodes[:3], leaf, 1)
			c.expectSpan(nodes[3:], leaf, 1)
		},
	}
	t.Run("gangs", func(t *testing.T) {
		startControlPlane(t).examples(t, "../manifests", checks, func(c *cluster, name string) {
			c.fleet(4, 4)
			if name == "weights.yaml" {
				c.holdWeights("n9")
			}
			c.schedule("", "--config", "../deploy/scheduler-config.yaml")
		})
	})
	t.Run("devices", func(t *testing.T) {
		c := startMixedFleet(t)
		c.schedule("", "--config", "../deploy/scheduler-config.yaml")
		c.examples(t, "../manifests/devices", deviceChecks, prepareDevices)
	})
}

// startMixedFleet starts the built-in fleet, or on an old API server the nodes of it that the examples need and it can serve.
func startMixedFleet(t *testing.T) *cluster {
	t.Helper()
	if !dropsLaterDRA(t) {
		return &cluster{controlPlane: startFleet(t, "--fleet", "mixed"), t: t}
	}
	nodes := "name,gpus,product,devices," + clique + "\ngpu-c1,8,H100,dra,\ngpu-c3,8,H200,dra,\ngpu-c4,8,H200,dra,\ngpu-g3,8,H100,mig,\ngpu-i1,8,L40S,dra,\n"
	for i := range 8 {
		nodes += fmt.Sprintf("gpu-%c%d,4,GB200,dra,%[1]c\n", 'e'+i/4, 1+i%4)
	}
	c := &cluster{controlPlane: startFleet(t, "--nodes", file(t, "nodes.csv", nodes)), t: t}
	c.node("gpu-h1", gpuCount, "8")
	c.offer("gpu-h1", "nvidia.com/mig-3g.40gb", 8)
	c.node("gpu-h2", gpuCount, "8", "nvidia.com/gpu.replicas", "4")
	c.offer("gpu-h2", "nvidia.com/gpu.shared", 32)
	return c
}

func prepareDevices(c *cluster, manifest string) {
	c.apply(queue(c.namespace, "") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {muster.dev/queue: " + c.namespace + "}}}")
	switch manifest {
	case "share.yaml":
		c.needs("DRAConsumableCapacity")
	case "toleration.yaml":
		c.taintByRule("driver: " + gpuDriver)
		// No node has 9 GPUs, so this waits either way, and its message tells when the scheduler has seen every taint.
		c.submit(gang{name: "sign", pods: 1, spec: c.each("nine", gpus(9))})
		c.expectWaiting("sign", "have taints")
	}
}

// expectUse waits until the namespace's own queue, which has no quota, is charged that many GPUs.
func (c *cluster) expectUse(gpus string) {
	c.t.Helper()
	c.expectQueue(c.namespace, fmt.Sprintf("0 %s %[1]s %[1]s 0 0 Valid", gpus))
}

var deviceChecks = map[string]func(*cluster){
	"selector.yaml": func(c *cluster) {
		devices := c.running("selector", 2)
		c.expectDistinct(16, devices...)
		for _, d := range slices.Concat(devices...) {
			if memory := d.published.Capacity["memory"].Value; memory.Cmp(resource.MustParse("141Gi")) < 0 {
				c.t.Errorf("%s has %s", d, &memory)
			}
		}
	},
	"first-available.yaml": func(c *cluster) {
		first := c.running("first-available", 1)[0]
		c.expectDistinct(4, first)
		c.expectAttribute(first, "productName", "NVIDIA H200")
		c.submit(gang{name: "rest", pods: 3, spec: fromTemplates("h200-or-h100")})
		c.expectAttribute(slices.Concat(c.running("rest", 3)...), "productName", "NVIDIA H200")
		c.submit(gang{name: "late", pods: 1, spec: fromTemplates("h200-or-h100")})
		second := c.running("late", 1)[0]
		c.expectDistinct(8, second)
		c.expectAttribute(second, "productName", "NVIDIA H100 80GB HBM3")
	},
	"all.yaml": func(c *cluster) {
		devices := c.running("all", 1)[0]
		c.expectDistinct(len(c.gpuNode(c.nodesOf("all")[0]).GPUs), devices)
		c.expectUse(strconv.Itoa(len(devices)))
	},
	"same-root.yaml": func(c *cluster) {
		devices := c.running("same-root", 1)[0]
		c.expectDistinct(2, devices)
		c.expectAttribute(devices, pcieRoot, devices[0].attribute(pcieRoot))
	},
	"shared-claim.yaml": func(c *cluster) {
		one := names(c.running("shared-claim", 3)[0])[0]
		c.expectDevices("shared-claim", 3, strings.Join([]string{one, one, one}, " "))
		c.expectUse("1")
	},
	"toleration.yaml": func(c *cluster) {
		defer c.liftTaintRule()
		devices := c.running("toleration", 1)[0]
		c.expectDistinct(1, devices)
		c.expectAttribute(devices, "type", "gpu")
	},
	"mig.yaml": func(c *cluster) {
		devices := c.running("mig", 1)[0]
		c.expectDistinct(1, devices)
		c.expectAttribute(devices, "profile", "2g.20gb")
		c.expectUse("0.285")
	},
	"share.yaml": func(c *cluster) {
		share := c.running("share", 1)[0][0]
		if memory := share.ConsumedCapacity["memory"]; memory.String() != "20Gi" {
			c.t.Errorf("it consumes %s of %s", &memory, share)
		}
		c.expectUse("0.25")
		c.submit(gang{name: "rest", pods: 3, spec: fromTemplates("gpu-20gi")})
		c.expectDevices("rest", 3, fmt.Sprint(share, share, share))
		c.submit(gang{name: "late", pods: 1, spec: fromTemplates("gpu-20gi")})
		c.expectDistinct(2, c.running("late", 1)[0], []device{share})
	},
	"links.yaml": func(c *cluster) {
		devices := c.running("links", 2)
		c.expectDistinct(8, devices...)
		for _, own := range devices {
			report := c.gpuNode(own[0].Pool)
			index := func(d device) int {
				return slices.IndexFunc(report.GPUs, func(gpu v1alpha1.GPU) bool { return gpu.UUID == d.attribute("uuid") })
			}
			for _, d := range own[1:] {
				if report.GPUs[index(own[0])].NVLinks[index(d)] == 0 {
					c.t.Errorf("no NVLink joins %s and %s", own[0], d)
				}
			}
		}
		c.submit(gang{name: "pcie", pods: 1, keys: "muster.dev/gpu-links: required", spec: onNode("gpu-i1") + fromTemplates("four-gpus")})
		c.expectWaiting("pcie", "sharing NVLink")
	},
	"plugin-mig.yaml": func(c *cluster) {
		c.expectOn("plugin-mig", "gpu-h1")
		c.expectUse("0.428")
	},
	"time-sliced.yaml": func(c *cluster) {
		c.expectOn("time-sliced", "gpu-h2")
		c.expectUse("0.25")
	},
	"imex.yaml": func(c *cluster) {
		for _, own := range c.running("imex", 3) {
			want := strings.ReplaceAll("N/channel-0 N/gpu-0 N/gpu-1 N/gpu-2 N/gpu-3", "N", own[0].Pool)
			if got := strings.Join(names(own), " "); got != want {
				c.t.Errorf("a pod has %s, want %s", got, want)
			}
		}
		c.expectSpan(c.nodesOf("imex"), clique, 1)
		c.expectUse("12")
		// This leaves one node free in each clique.
		claims := fromTemplates("gb200-gpus", "imex-channel")
		c.submit(gang{name: "second", pods: 3, spec: claims})
		c.expectSpan(c.bound("second", 3), clique, 1)
		c.submit(gang{name: "split", pods: 2, spec: claims})
		c.expectWaiting("split", "under one gpu.clique")
	},
}

func (c *cluster) gpuNode(name string) v1alpha1.GPUNodeStatus {
	c.t.Helper()
	object, err := c.dynamic.Resource(v1alpha1.GPUNodes).Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	var node v1alpha1.GPUNode
	check(c.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &node))
	return node.Status
}
