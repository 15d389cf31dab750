package e2e

import (
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// newAwkwardCluster has a node of each kind that is easily drawn wrong. The GPUs of "sliced" are each cut in ten.
func newAwkwardCluster() *cannedCluster {
	closed, full, tainted, sliced := cannedNode("closed", nil), cannedNode("full", nil), cannedNode("tainted", nil), cannedNode("sliced", map[string]string{"nvidia.com/gpu.replicas": "10"})
	full.Spec.Unschedulable = true
	tainted.Spec.Taints = []corev1.Taint{{Key: "reserved", Value: "speech", Effect: corev1.TaintEffectNoSchedule}}
	sliced.Status.Allocatable = cannedGPUs(80)
	report := v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: "closed", Annotations: map[string]string{v1alpha1.QuarantineAnnotation: `{"gpus":[0],"closed":true}`}}}
	report.Status.GPUs = []v1alpha1.GPU{{Health: v1alpha1.Health{State: v1alpha1.Failed}}}

	// Team 0 holds 14.3 GPUs on 15 squares, and shares the last with team 1.
	pods := []any{cannedPod("whole", "train", "full", 0, 8), cannedPod("a-slices", "train", "sliced", 0, 63), cannedPod("b-slices", "notebook", "sliced", 1, 2)}
	now := metav1.Now()
	evicted := func(gang *v1alpha1.Gang, reason reasons.Reason, pod, node string) any {
		gang.Status.Evictions = []v1alpha1.Eviction{{Time: now, Reason: reason, Count: 1, Pods: []string{pod}, Nodes: []string{node}}}
		return gang
	}
	gangs := []any{
		evicted(cannedGang("train", 0, v1alpha1.GangRunning, "whole", "a-slices"), reasons.GPUFailed, "rank-3", "closed"),
		evicted(cannedGang("notebook", 1, v1alpha1.GangRunning, "b-slices"), reasons.Drained, "notebook-0", "full"),
		cannedWaiter("next", 1),
	}
	return cannedClusterOf([]any{closed, full, tainted, sliced}, pods, []any{report}, nil, gangs)
}

func TestDashboardPicture(t *testing.T) {
	chromium := startChromium(t)
	open := func(t *testing.T, canned *cannedCluster) (*browserTab, string) {
		server := httptest.NewServer(canned)
		t.Cleanup(server.Close)
		url := serveDashboard(t, "--kubeconfig", file(t, "kubeconfig", ""), "--server", server.URL).url
		tab := openTab(chromium, t, url)
		tab.shows("#pulse", "Live")
		return tab, url
	}
	const (
		evictions = `$$('#evictions li').map(eviction => eviction.querySelector('bdi').innerText).join()`
		legend    = `$$('#legend button').map(entry => entry.innerText.replace(/\s+/g, ' ').trim()).join()`
	)

	t.Run("nodes that take no work say so", func(t *testing.T) {
		tab, _ := open(t, newAwkwardCluster())
		tab.describes("closed", ", closed for a failed GPU: 1 × Failed; 7 × Node closed")
		tab.describes("full", ", cordoned: 8 × team-0 (work/train)")
		tab.describes("tainted", ", tainted reserved=speech:NoSchedule: 8 × Free, but tainted")
		tab.await(`$$('.node').filter(node => getComputedStyle(node.lastChild, '::after').content !== 'none').map(node => node.id).join()`, "node/closed,node/full,node/tainted")
		tab.eval(`document.getElementById('node/closed').click()`)
		tab.shows("#node", "State Closed for a failed GPU", "Free 0 GPUs", "Failed, in quarantine")
		tab.eval(`document.getElementById('node/tainted').click()`)
		tab.shows("#node", "Taints reserved=speech:NoSchedule")
	})

	t.Run("evictions are found by gang, team and node", func(t *testing.T) {
		tab, _ := open(t, newAwkwardCluster())
		tab.shows("#evictions", "work/train 0 team-0 1 pod GPUFailed")
		for search, want := range map[string]string{"gang:train": "work/train", "team:team-1": "work/notebook", "node:closed": "work/train", "node:tainted": ""} {
			tab.await(evictions, "work/notebook,work/train")
			tab.find(search)
			tab.await(evictions, want)
			tab.press(kb.Escape)
			tab.eval(`$('#search').blur()`)
		}
	})

	t.Run("the legend counts GPUs, and lets go of an entry that has gone", func(t *testing.T) {
		canned := newAwkwardCluster()
		tab, _ := open(t, canned)
		tab.await(legend, "0 team-0 14.3,1 team-1 0.2,+ Several teams,Free 1.5,t Free, but tainted 8,Node closed 7,× Failed 1")
		tab.eval(`$$('#legend button')[1].click()`)
		tab.shows("#extent", "1 of 4 nodes")
		gone := cannedPod("b-slices", "notebook", "sliced", 1, 2)
		gone.Status.Phase = corev1.PodSucceeded
		canned.newPods <- gone
		tab.await(`[$('#extent').innerText, location.hash].join()`, "4 nodes,")
	})

	t.Run("an open node covers no results", func(t *testing.T) {
		tab, _ := open(t, newAwkwardCluster())
		const uncovered = `['#map', '#queues', '#waiting', '#evictions'].filter(part => {
			const box = $(part).getBoundingClientRect();
			return $(part).contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
		}).length`
		tab.eval(`document.getElementById('node/sliced').click()`)
		tab.shows("#node", "Allocated 6.5 of 8 GPUs")
		tab.find("team:team-1")
		tab.shows("#extent", "1 of 4 nodes")
		tab.shows("#waiting", "work/next")
		tab.await(`[$('#node').hidden, `+uncovered+`].join()`, "false,4")

		// A small window has no room for both, so a new search closes the node.
		tab.do(chromedp.EmulateViewport(600, 700))
		tab.press(kb.Backspace, "0")
		tab.await(`[$('#node').hidden, document.activeElement.id].join()`, "true,search")
	})

	t.Run("a reload in an outage shows the last that was known, and when", func(t *testing.T) {
		canned := newAwkwardCluster()
		tab, url := open(t, canned)
		tab.eval(`$('#pause').click()`) // No page asks while the cluster changes.
		canned.newPods <- cannedPod("late", "late", "tainted", 0, 8)
		canned.down.Store(true)
		tab.do(chromedp.Navigate(url))
		tab.shows("#alarm", "Lost the API server")
		tab.do(chromedp.Navigate(url))
		tab.shows("#alarm", "Lost the API server", "This is the cluster as of")
		tab.shows("#figures", "22.5 of 32 GPUs")
	})

	t.Run("it shows users, starts, budgets and bookings", func(t *testing.T) {
		tab, _ := open(t, newPeopledCluster())
		tab.showsPeopleAndTime()
	})

	t.Run("it needs no Booking CRD", func(t *testing.T) {
		tab, _ := open(t, newAwkwardCluster())
		tab.shows("#waiting", "work/next")
		tab.await(`[$('#bookings').offsetHeight, $('#notices').innerText].join()`, "0,")
	})

	t.Run("it says when there is no Gang CRD", func(t *testing.T) {
		canned := newAwkwardCluster()
		delete(canned.lists, "gangs")
		tab, _ := open(t, canned)
		tab.shows("#notices", "The cluster has no CRD gangs.muster.dev")
		tab.shows("#waiting", "This needs gangs")
		tab.describes("full", ", cordoned: 8 × team-0 (work/train)")
	})
}
