package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const dashboardFleet = `name,gpus,product,spine,leaf
a1,8,H100,s1,a
a2,8,H100,s1,a
b1,8,H100,s1,b
b2,8,H100,s1,b
`

// dashboardBinding gives a role to the user of the same name.
func dashboardBinding(role string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: dashboard-%[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, role)
}

func TestDashboard(t *testing.T) {
	chromium := startChromium(t)
	plane := startFleet(t, "--nodes", file(t, "nodes.csv", dashboardFleet), "--agent-speed=30")
	check(t, plane.applyIn(t.Context(), "", dashboardBinding("muster-viewer")))
	viewer := serveDashboard(t, "--kubeconfig", plane.admin, "--as", "muster-viewer")
	on := func(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }

	plane.run(t, "it follows gangs as they start, wait, idle and are evicted", func(c *cluster) {
		tab := openTab(chromium, c.t, viewer.url)
		tab.describes("a1", ": 8 × Free")
		tab.await(`$$('#map [role=group]').map(leaf => leaf.ariaLabel).join()`, "s1 › a,s1 › b")
		tab.shows("#pulse", "Live")
		tab.shows("#waiting", "Nothing is waiting")
		tab.await(`$('#notices').innerText`, "")

		c.apply(queue("vision", "quota: {gpu: 16}") + queue("speech", "quota: {gpu: 16}"))
		c.schedule("")
		c.submit(gang{name: "sweep", pods: 4, gpus: 6, keys: "muster.dev/queue: vision, sandbox.muster.dev/gpu-use: '50'"},
			gang{name: "huge", pods: 5, gpus: 8, keys: "muster.dev/queue: speech"})
		sweep := "(" + c.namespace + "/sweep)"
		tab.describes("b2", ": 6 × vision "+sweep+"; 2 × Free")
		tab.shows("#figures", "75% 24 of 32 GPUs", "50% over 24 GPUs", "for 0 GPUs; 40 more ineligible")
		tab.shows("#queues", "vision 24 24 16 0", "speech 0 0 16 0 40")
		tab.shows("#waiting", c.namespace+"/huge", "Unschedulable Ineligible", "gang huge needs 40 GPUs (5 × 8)")

		// The page, the command and kubectl agree on what waits, though one gang is too large and one incomplete.
		c.submit(gang{name: "next", pods: 2, gpus: 8, keys: "muster.dev/queue: vision"})
		c.apply(`{apiVersion: v1, kind: Pod, metadata: {name: half, annotations: {muster.dev/gang: half, muster.dev/gang-size: "2", muster.dev/queue: vision}},
  spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 4}}}]}}`)
		tab.shows("#figures", "for 16 GPUs; 44 more ineligible")
		tab.await(`$$('#queues tbody tr').map(row => [...row.cells].slice(-2).map(cell => cell.innerText).join('+')).join()`, "0+40,16+4")
		c.onlooker().sees("queues -o custom-columns=N:.name,W:.waiting,I:.ineligible --no-headers", 0, "speech 0 40 vision 16 4")
		for name, want := range map[string]string{"speech": "0", "vision": "16"} {
			object, err := c.dynamic.Resource(v1alpha1.Queues).Get(c.t.Context(), name, metav1.GetOptions{})
			check(c.t, err)
			if got, _, _ := unstructured.NestedString(object.Object, "status", "waiting", "gpu"); got != want {
				c.t.Errorf("the status of %s has %q GPUs waiting, want %s", name, got, want)
			}
		}
		for _, pod := range []string{"next-0", "next-1", "half"} {
			c.remove(pod)
		}

		tab.do(chromedp.Click(chromedp.CSS("[value=use]")))
		tab.describes("b2", ": 6 × 30 to 70% "+sweep+"; 2 × Free")
		for _, pod := range c.pods("sweep") {
			c.patch(pod.Name, `{"metadata":{"annotations":{"sandbox.muster.dev/gpu-use":"0"}}}`)
		}
		tab.describes("b2", ": 6 × Idle "+sweep+"; 2 × Free")

		c.submit(gang{name: "asr", pods: 2, gpus: 8, keys: "muster.dev/queue: speech"})
		tab.shows("#evictions", c.namespace+"/sweep", "vision 4 pods Reclaimed", "makes room for gang "+c.namespace+"/asr of queue speech")
		tab.shows("#queues", "speech 16 16 16 0 40")
	})

	plane.run(t, "the keyboard works in a narrow window, and a change does not take the focus", func(c *cluster) {
		tab := openTab(chromium, c.t, viewer.url)
		tab.do(chromedp.EmulateViewport(380, 500))
		tab.describes("b2", ": 8 × Free")
		tab.press(kb.Tab, kb.Tab, kb.Tab, kb.Tab, kb.ArrowRight, kb.ArrowRight)
		tab.describes("b2", ": 8 × Healthy")
		tab.press(kb.Tab, kb.Tab, kb.ArrowRight, kb.ArrowDown)
		const place = `[document.activeElement.id, $('#map').getAttribute('aria-activedescendant'), scrollY > 0].join()`
		tab.await(place, "map,node/b2,true")
		xid := func(value string) {
			_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), "b2", types.MergePatchType,
				[]byte(`{"metadata":{"annotations":{"sandbox.muster.dev/xid":`+value+`}}}`), metav1.PatchOptions{})
			check(c.t, err)
		}
		xid(`"3=79"`)
		defer xid("null")
		tab.shows("#readout", "b2: 7 × Healthy; 1 × Failed")
		tab.await(place, "map,node/b2,true")
		tab.await(`(box => box.top >= 0 && box.bottom <= innerHeight + 1)($('.cursor').getBoundingClientRect())`, "true")
		tab.await(`document.documentElement.scrollWidth <= innerWidth`, "true")

		tab.press(kb.Enter)
		tab.shows("#node", "b2", "Product H100", "Xid 79")
		tab.await(`document.activeElement.id`, "node")
		tab.press(kb.Escape)
		tab.await(`[$('#node').hidden, document.activeElement.id].join()`, "true,map")

		tab.find("A2")
		tab.shows("#extent", "1 of 4 nodes")
		tab.await(`$$('[role=option]').map(node => node.id).join()`, "node/a1,node/a2")
		tab.press(kb.Escape)
		tab.await(`$('#extent').innerText`, "4 nodes")
	})

	plane.run(t, "no two kinds of GPU look alike without colour", func(c *cluster) {
		c.apply(queue("vision", "") + queue("video", ""))
		c.schedule("")
		work := func(name, queue, node, keys string) gang {
			return gang{name: name, pods: 1, gpus: 2, spec: on(node), keys: "muster.dev/queue: " + queue + ", sandbox.muster.dev/" + keys}
		}
		c.submit(work("high", "vision", "a1", "gpu-use: '90'"), work("middle", "vision", "a1", "gpu-use: '50'"), work("low", "video", "a1", "gpu-use: '20'"),
			work("idle", "video", "a2", "gpu-use: '0'"), work("starved", "video", "a2", "starved-of: io"))
		tab := openTab(chromium, c.t, viewer.url)
		tab.emulate("forced-colors", "active")
		const distinct = `new Set($$('#legend .gpu').map(gpu => gpu.innerText + getComputedStyle(gpu).background)).size`
		tab.shows("#legend", "video 6", "vision 4", "Free 22")
		tab.await(distinct, "3")
		tab.await(`$$('#legend .gpu').map(gpu => getComputedStyle(gpu).backgroundColor).join()`, "rgb(0, 0, 0),rgb(0, 0, 0),rgb(255, 255, 255)")

		tab.find("team:video")
		tab.shows("#legend", "video 6", "vision 0")
		tab.await(`$$('#queues tbody th bdi').map(name => name.innerText).join()`, "video")
		tab.press(kb.Escape)
		tab.do(chromedp.Click(chromedp.CSS("[value=use]")))
		tab.shows("#legend", "70% and over 2", "30 to 70% 2", "Under 30% 2", "Starved 2", "Idle 2")
		tab.await(distinct, "6")
	})

	plane.run(t, "names and messages stay text", func(c *cluster) {
		const markup = `<img src=leak onerror=alert(1)></bdi><script>x</script>"'&amp;`
		quoted := strconv.Quote(markup)
		c.apply(`{apiVersion: muster.dev/v1alpha1, kind: Gang, metadata: {name: odd}}`)
		_, err := c.dynamic.Resource(v1alpha1.Gangs).Namespace(c.namespace).Patch(c.t.Context(), "odd", types.MergePatchType, fmt.Appendf(nil,
			`{"status": {"phase": "Queued", "subject": {"name": %[1]s}, "queue": %[1]s, "created": %[2]q, "waiting": {"code": "PodBlocked", "reason": "Blocked", "message": %[1]s},
			"evictions": [{"time": %[2]q, "reason": %[1]s, "message": %[1]s, "count": 1}]}}`, quoted, time.Now().Format(time.RFC3339)), metav1.PatchOptions{}, "status")
		check(c.t, err)
		tab := openTab(chromium, c.t, serveDashboard(c.t, "--kubeconfig", plane.admin, "--namespace", c.namespace).url+"#node="+url.QueryEscape(markup))
		tab.shows("#node", markup, "no such node")
		tab.press(kb.Escape)
		tab.shows("#waiting", "Blocked", markup)
		tab.shows("#evictions", c.namespace+"/"+markup, markup+" 1 pod "+markup, "ago "+markup)
		tab.shows("#notices", "Only the pods of namespace "+c.namespace)
		tab.await(`$$('main img, main script').length`, "0")
		// The browser itself would stop a slip in the page's code.
		tab.await(`(async () => { $('#readout').innerHTML = '<b>' })().catch(error => error.name)`, "TypeError")
	})

	plane.run(t, "it follows bookings, and does without the right to read them", func(c *cluster) {
		c.apply(queue("vision", "budget: {gpuHours: 1000, period: Year}"))
		c.schedule("")
		tab := openTab(chromium, c.t, viewer.url)
		start := time.Now().Add(time.Hour).Format(time.RFC3339)
		for name, pods := range map[string]int{"deadline": 2, "huge": 5} {
			c.apply(fmt.Sprintf(`{apiVersion: muster.dev/v1alpha1, kind: Booking, metadata: {name: %s}, spec: {queue: vision, pods: %d, gpus: 8, start: %q, duration: 1h}}`, name, pods, start))
		}
		tab.shows("#bookings", "vision 16 GPUs Accepted", "vision 40 GPUs Refused TooLarge", "the cluster has room for 4")
		tab.shows("#queues", "Spent 0 of the year’s 1,000 GPU-hours (0%)")

		defer c.closeQueues()()
		researcher := c.onlooker().inRole("view")
		researcher.sees("queues", 1, "you may not list queues")
		tab = openTab(chromium, c.t, serveDashboard(c.t, append(researcher.flags, "--kubeconfig", plane.admin)...).url)
		tab.shows("#notices", "queues, bookings")
		tab.shows("#waiting", "Nothing is waiting")
		tab.await(`$('#bookings').hidden`, "true")
	})

	plane.run(t, "it names the rights that it lacks", func(c *cluster) {
		c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: glance}, rules: [
  {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}, {apiGroups: [muster.dev], resources: [gpunodes], verbs: [list]},
  {apiGroups: [resource.k8s.io, coordination.k8s.io], resources: ["*"], verbs: [list, watch]}]}
---
` + dashboardBinding("glance"))
		tenant := serveDashboard(c.t, "--kubeconfig", plane.admin, "--as", "glance")
		tab := openTab(chromium, c.t, tenant.url)
		tab.shows("#notices", "You may not list pods and gangs.", "--namespace", "You may not watch gpunodes")
		tab.describes("a1", ": 8 × Unknown")
		tab.shows("#waiting", "This needs gangs")

		check(c.t, tenant.Process.Signal(os.Interrupt))
		check(c.t, tenant.Wait())
		tab.shows("#alarm", "Lost the dashboard’s server", "This is the cluster as of")
		tab.describes("a1", ": 8 × Unknown")
		address, err := url.Parse(tenant.url)
		check(c.t, err)
		serveDashboard(c.t, "--kubeconfig", plane.admin, "--port", address.Port())
		tab.describes("a1", ": 8 × Free")
		tab.await(`$('#alarm').innerText + $('#notices').innerText`, "")
	})

	t.Run("it only reads, for this machine", func(t *testing.T) {
		address, err := url.Parse(viewer.url)
		check(t, err)
		if address.Hostname() != "127.0.0.1" {
			t.Errorf("it listens on %s", address.Host)
		}
		for _, tc := range []struct {
			method, host, path string
			want               int
		}{
			{http.MethodGet, "localhost:9000", "state", http.StatusOK},
			{http.MethodGet, "rebound.example:" + address.Port(), "state", http.StatusForbidden},
			{http.MethodGet, "127.0.0.1.example", "", http.StatusForbidden},
			{http.MethodPost, address.Host, "state", http.StatusMethodNotAllowed},
			{http.MethodDelete, address.Host, "", http.StatusMethodNotAllowed},
			{http.MethodGet, address.Host, "api/v1/secrets", http.StatusNotFound},
		} {
			request, err := http.NewRequestWithContext(t.Context(), tc.method, viewer.url+tc.path, nil)
			check(t, err)
			request.Host = tc.host
			response, err := http.DefaultClient.Do(request)
			check(t, err)
			check(t, response.Body.Close())
			if response.StatusCode != tc.want {
				t.Errorf("%s %s/%s: %s, want %d", tc.method, tc.host, tc.path, response.Status, tc.want)
			}
		}
		output, err := exec.CommandContext(t.Context(), binary(t, "muster"), "dashboard", "--kubeconfig", plane.admin, "--port", address.Port()).CombinedOutput()
		if err == nil {
			t.Error("two dashboards share a port")
		}
		contains(t, string(output), "port "+address.Port()+" is in use")
	})
}
