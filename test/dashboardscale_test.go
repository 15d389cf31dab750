package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// cannedCluster answers as an API server would for a cluster that is too large to start in a test.
type cannedCluster struct {
	lists map[string]any
	// newPods go to the watch of pods.
	newPods chan *corev1.Pod
	down    atomic.Bool
}

func (c *cannedCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	name, out := path.Base(r.URL.Path), json.NewEncoder(w)
	switch list, found := c.lists[name]; {
	case c.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case name == "version":
	case !found:
		w.WriteHeader(http.StatusNotFound)
	case r.URL.Query().Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case !r.URL.Query().Has("watch"):
		_ = out.Encode(list)
	default:
		var added chan *corev1.Pod
		if name == "pods" {
			added = c.newPods
		}
		for http.NewResponseController(w).Flush() == nil {
			select {
			case pod := <-added:
				_ = out.Encode(map[string]any{"type": "ADDED", "object": pod})
			case <-r.Context().Done():
				return
			}
		}
	}
}

func cannedGPUs(count int) corev1.ResourceList {
	return corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(count), resource.DecimalSI)}
}

func cannedPod(name, gang, node string, team, gpus int) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "work", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(),
			Labels: map[string]string{string(keys.Gang): gang, string(keys.GangSize): "1", string(keys.Queue): fmt.Sprint("team-", team)},
		},
		Spec: corev1.PodSpec{SchedulerName: "muster", NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cannedGPUs(gpus)}}}},
	}
}

func cannedNode(name string, labels map[string]string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Allocatable: cannedGPUs(8), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func cannedGang(name string, team int, phase v1alpha1.GangPhase, members ...string) *v1alpha1.Gang {
	return &v1alpha1.Gang{
		ObjectMeta: metav1.ObjectMeta{Namespace: "work", Name: name},
		Status:     v1alpha1.GangStatus{Phase: phase, Created: metav1.Now(), Queue: fmt.Sprint("team-", team), Subject: v1alpha1.GangSubject{Name: name, Members: members}},
	}
}

// cannedWaiter is in line with one pod of 8 GPUs.
func cannedWaiter(name string, team int) *v1alpha1.Gang {
	gang := cannedGang(name, team, v1alpha1.GangQueued, name)
	gang.Status.Pods.Pending, gang.Status.GPUs.Pending, gang.Status.Demand = 1, 8, v1alpha1.GangDemand{GPUs: 8, Gangs: 1}
	return gang
}

func cannedList(version, kind string, items []any) any {
	return map[string]any{"apiVersion": version, "kind": kind, "metadata": metav1.ListMeta{ResourceVersion: "1"}, "items": items}
}

// cannedClusterOf has no Booking CRD.
func cannedClusterOf(nodes, pods, reports, queues, gangs []any) *cannedCluster {
	custom := v1alpha1.GroupVersion.String()
	return &cannedCluster{newPods: make(chan *corev1.Pod), lists: map[string]any{
		"nodes": cannedList("v1", "NodeList", nodes), "pods": cannedList("v1", "PodList", pods),
		"gpunodes": cannedList(custom, "GPUNodeList", reports), "queues": cannedList(custom, "QueueList", queues), "gangs": cannedList(custom, "GangList", gangs),
	}}
}

// newCannedCluster has 5,000 nodes of 8 GPUs, with agents. Every fourth is cut up among 8 pods, and the last is free. 2,000 gangs wait.
func newCannedCluster() *cannedCluster {
	const nodes, teams = 5000, 20
	var machines, reports, pods, queues, gangs []any
	running := map[string]*v1alpha1.Gang{}
	for n := range nodes {
		name := fmt.Sprint("gpu-", n)
		machines = append(machines, cannedNode(name, map[string]string{spine: fmt.Sprint("spine-", n/512), leaf: fmt.Sprint("leaf-", n/32)}))
		status := v1alpha1.GPUNodeStatus{Heartbeat: metav1.Now(), HeartbeatEvery: metav1.Duration{Duration: time.Hour}}
		for i := range 8 {
			status.GPUs = append(status.GPUs, v1alpha1.GPU{Index: i, Health: v1alpha1.Health{State: v1alpha1.Healthy}})
			member, gang, team, gpus := fmt.Sprint("p-", n, "-", i), fmt.Sprint("train-", n/64), n/64%teams, 8
			if n%128 >= 96 {
				gang, team, gpus = member, (n+i*7)%teams, 1
			} else if i > 0 || n == nodes-1 {
				continue
			}
			if running[gang] == nil {
				running[gang] = cannedGang(gang, team, v1alpha1.GangRunning)
				gangs = append(gangs, running[gang])
			}
			subject := &running[gang].Status.Subject
			subject.Members = append(subject.Members, member)
			pod := cannedPod(member, gang, name, team, gpus)
			pods, status.Pods = append(pods, pod), append(status.Pods, v1alpha1.PodActivity{UID: pod.UID, Activity: v1alpha1.Busy, Utilization: new(100 - n*i%97)})
		}
		if n == 4321 {
			status.GPUs[3].Health.State = v1alpha1.Failed
		}
		reports = append(reports, v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: status})
	}
	for i := range 2000 {
		name := fmt.Sprint("waiter-", i)
		pods, gangs = append(pods, cannedPod(name, name, "", i%teams, 8)), append(gangs, cannedWaiter(name, i%teams))
	}
	for i := range teams {
		queues = append(queues, v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}})
	}
	return cannedClusterOf(machines, pods, reports, queues, gangs)
}

// It logs times, and holds only sizes to a bound.
func TestDashboardAt5000Nodes(t *testing.T) {
	chromium := startChromium(t)
	canned := newCannedCluster()
	server := httptest.NewServer(canned)
	t.Cleanup(server.Close)
	tab := openTab(chromium, t, serveDashboard(t, "--kubeconfig", file(t, "kubeconfig", ""), "--server", server.URL).url)
	tab.shows("#figures", "39,992 of 40,000 GPUs", "2,000 gangs", "1 failed")
	tab.await(`$$('[role=option]').length`, "5000")
	tab.shows("#waiting", "1,950 left")

	const states = `performance.getEntriesByName(new URL('state', location).href)`
	const largest = states + `.sort((a, b) => b.decodedBodySize - a.decodedBodySize)[0]`
	tab.await(`[`+largest+`.encodedBodySize < 300e3, $$('*').length < 30e3].join()`, "true,true")
	t.Log(tab.eval(`(s => ` + "`the state is ${s.decodedBodySize} bytes, ${s.encodedBodySize} as sent; the page has ${$$('*').length} elements`" + `)(` + largest + `)`))
	tab.await(states+`.at(-1).responseStatus`, "304")
	measure := func(what string, act func()) {
		began := tab.work()
		act()
		tab.eval(`new Promise(done => requestAnimationFrame(() => setTimeout(done)))`)
		t.Logf("%s took %s of the page's CPU time", what, tab.work()-began)
	}
	for _, choice := range []string{"use", "health", "team"} {
		measure("drawing every GPU by "+choice, func() { tab.eval(`$('[value=` + choice + `]').click()`) })
	}

	tab.eval(`$('#map').focus()`)
	tab.press(kb.End)
	tab.shows("#readout", "gpu-4999: 8 × Free")
	const place = `[document.activeElement.id, $('#map').scrollTop, $('#map').scrollTop > 0].join()`
	before := tab.eval(place)
	contains(t, before, "map,", ",true")
	measure("a change", func() {
		canned.newPods <- cannedPod("late", "late", "gpu-4999", 0, 2)
		tab.shows("#readout", "gpu-4999: 2 × team-0 (work/late); 6 × Free")
	})
	tab.await(place, before)

	tab.do(chromedp.Click(chromedp.CSS("#legend button:has(.failed)")))
	tab.shows("#extent", "1 of 5,000 nodes")
	tab.shows("#map", "gpu-4321")
	tab.press(kb.Escape)
	tab.find("gang:waiter-1999")
	tab.await(`$$('#waiting li').map(gang => gang.querySelector('bdi').innerText).join()`, "work/waiter-1999")

	canned.down.Store(true)
	tab.shows("#alarm", "Lost the API server", "This is the cluster as of")
	tab.shows("#figures", "39,994 of 40,000 GPUs")
	canned.down.Store(false)
	tab.await(`$('#pulse').innerText + $('#alarm').innerText`, "Live")
}
