package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const lateGangs, latePods = 7, 8

// race times a backlog from the scheduler's start to its last bind. Then, on the filled cluster, it takes the
// median time from the last pod of a small gang to its last bind.
func race(b *testing.B, s scheduler, nodes int, waiting backlog) figures {
	c := startCluster(b, nodes, []devices{waiting.devices}, upstreamGangs, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	c.submit(s, waiting)
	time.Sleep(quiet)
	began := time.Now()
	running := c.schedule(s)
	rate := float64(c.created) / c.awaitBinds(running).Sub(began).Seconds()
	c.awaitKubelets()

	late, delays := waiting, make([]time.Duration, lateGangs)
	late.gangs, late.pods = 1, latePods
	for i := range delays {
		time.Sleep(quiet / 3)
		c.submit(s, late)
		created := time.Now()
		delays[i] = c.awaitBinds(running).Sub(created)
	}
	slices.Sort(delays)
	time.Sleep(quiet)
	f := running.stop().figures()
	f["podsPerSecond"], f["gangDelayMs"] = rate, delays[lateGangs/2].Seconds()*1000
	for _, count := range c.writes() {
		f["writesPerPod"] += float64(count) / float64(c.created)
	}
	c.awaitKubelets()
	c.checkLevel(waiting.level)
	return f
}

// floor binds a backlog with no scheduler, as many at a time as Muster does. That is the API server's own limit.
func floor(b *testing.B, nodes int, waiting backlog) figures {
	c := startCluster(b, nodes, []devices{waiting.devices})
	c.submit(muster, waiting)
	pods := c.client.CoreV1().Pods(corev1.NamespaceDefault)
	list, err := pods.List(b.Context(), metav1.ListOptions{})
	check(b, err)
	time.Sleep(quiet)
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(32)
	for i, pod := range list.Items {
		node := corev1.ObjectReference{Kind: "Node", Name: fmt.Sprint(waiting.devices, "-", i%nodes)}
		group.Go(func() error {
			return pods.Bind(b.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: node}, metav1.CreateOptions{})
		})
	}
	check(b, group.Wait())
	return figures{"podsPerSecond": float64(c.created) / time.Since(began).Seconds()}
}

// awaitKubelets returns once every pod runs. A fast scheduler must not be one that overfills nodes.
func (c *cluster) awaitKubelets() {
	c.t.Helper()
	for since := time.Now(); ; time.Sleep(quiet / 3) {
		left, err := c.client.CoreV1().Pods("").List(c.t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Running", Limit: 1})
		check(c.t, err)
		if len(left.Items) == 0 {
			return
		}
		if pod := left.Items[0]; pod.Status.Phase == corev1.PodFailed || time.Since(since) > hang {
			c.t.Fatalf("%s is %s: %s", pod.Name, pod.Status.Phase, pod.Status.Message)
		}
	}
}

// checkLevel refuses a result in which a gang has left its domain.
func (c *cluster) checkLevel(level string) {
	c.t.Helper()
	nodes, err := c.client.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	pods, err := c.client.CoreV1().Pods("").List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	domainOf, domains := map[string]string{}, map[string]sets.Set[string]{}
	for _, node := range nodes.Items {
		domainOf[node.Name] = node.Labels[level]
	}
	for _, pod := range pods.Items {
		gang, _, _ := strings.Cut(pod.Name, "-")
		domains[gang] = domains[gang].Union(sets.New(domainOf[pod.Spec.NodeName]))
		if len(domains[gang]) > 1 {
			c.t.Fatalf("gang %s spans %v", gang, sets.List(domains[gang]))
		}
	}
}

// versus runs a base and then a contender, each on a control plane of its own. The second's line has the ratios.
func versus(b *testing.B, baseName, name string, base, contender func(*testing.B) figures) {
	var measured figures
	b.Run(baseName, func(b *testing.B) {
		measured = base(b)
		report(b, measured)
	})
	b.Run(name, func(b *testing.B) {
		f := contender(b)
		report(b, f, f.over(measured, unit(baseName)))
	})
}

func racing(s scheduler, nodes int, waiting backlog) func(*testing.B) figures {
	return func(b *testing.B) figures { return race(b, s, nodes, waiting) }
}

func BenchmarkSpeed(b *testing.B) {
	for _, c := range []struct {
		name    string
		waiting backlog
	}{
		{"plain", backlog{gangs: 56, pods: 64, devices: plugin}},
		{"leaf", backlog{gangs: 56, pods: 64, devices: plugin, level: "leaf"}},
		{"claims", backlog{gangs: 16, pods: 64, devices: dra}},
	} {
		b.Run(c.name, func(b *testing.B) {
			versus(b, "kube", "muster", racing(kube, 1024, c.waiting), racing(muster, 1024, c.waiting))
		})
	}
	b.Run("limit", func(b *testing.B) {
		waiting := backlog{gangs: 56, pods: 64, devices: plugin}
		versus(b, "floor", "muster", func(b *testing.B) figures { return floor(b, 1024, waiting) }, racing(muster, 1024, waiting))
	})
	b.Run("nodes", func(b *testing.B) { // 20,000 is the most that the sandbox takes.
		waiting := backlog{gangs: 28, pods: 64, devices: plugin}
		versus(b, "500", "20000", racing(muster, 500, waiting), racing(muster, 20_000, waiting))
	})
}
