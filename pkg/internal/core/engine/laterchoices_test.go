package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// anyOf is a claim for the first of those numbers of GPUs that can be had.
func anyOf(counts ...int) string {
	options := make([]string, len(counts))
	for i, count := range counts {
		options[i] = fmt.Sprintf("{name: o%d, deviceClassName: gpu.nvidia.com, count: %d}", i, count)
	}
	return "requests: [{name: gpu, firstAvailable: [" + strings.Join(options, ", ") + "]}]"
}

func (w *world) expectGPUs(claim string, want int) {
	w.t.Helper()
	var got int
	if w.claims[claim].Status.Allocation != nil {
		got = len(results(w.claims[claim]))
	}
	if got != want {
		w.t.Fatalf("claim %s has %d devices, want %d", claim, got, want)
	}
}

func TestAGangGetsTheFirstChoiceThatItsLimitAllows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b", "c", "d")
		limit, pods := rapid.IntRange(1, 16).Draw(t, "limit"), rapid.IntRange(1, 3).Draw(t, "pods")
		used := rapid.IntRange(0, min(8, limit)).Draw(t, "used")
		counts := rapid.SliceOfN(rapid.IntRange(1, 8), 2, 4).Draw(t, "counts")
		w.setQueue("q", fmt.Sprintf("limit: {gpu: %d}", limit))
		if used > 0 {
			w.submit(job("before", 1, 0).claiming(fmt.Sprint("count: ", used)).in("q"))
		}
		w.submit(job("j", pods, 0).devices(anyOf(counts...)).in("q"))
		var want int
		for _, count := range counts {
			if used+pods*count <= limit {
				want = count
				break
			}
		}
		for i := range pods {
			w.expectGPUs(fmt.Sprint("j-", i), want)
		}
	})
}

func TestALimitLeadsToAChoiceOfAnotherClass(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.nics("a", 0)
	w.setQueue("q", "limit: {gpu: 2}")
	w.submit(job("j", 1, 0).in("q").devices("requests: [{name: r, firstAvailable: [{name: gpus, deviceClassName: gpu.nvidia.com, count: 4}, {name: nic, deviceClassName: nic}]}]"))
	w.expectDevices("j-0", "a/nic-0")
}

func TestAQuotaIsReclaimedForTheChoiceThatTheLimitAllows(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.setQueue("owner", "quota: {gpu: 4}, limit: {gpu: 4}")
	w.submit(job("borrower", 1, 0).claiming("count: 8"))
	w.submit(job("j", 1, 0).devices(anyOf(8, 4)).in("owner"))
	w.run(time.Minute)
	w.expectEvicted("borrower-0")
	w.expectGPUs("j-0", 4)
}

func TestAHigherLimitGivesAWaitingGangItsFirstChoiceBack(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.setQueue("owner", "quota: {gpu: 8}")
	w.setQueue("q", "limit: {gpu: 4}")
	w.submit(job("before", 1, 0).claiming("count: 8").in("owner"))
	w.submit(job("j", 1, 0).devices(anyOf(8, 4)).in("q"))
	w.setQueue("q", "limit: {gpu: 8}")
	w.succeed("before-0")
	w.run(time.Minute)
	w.expectGPUs("j-0", 8)
}

func TestALimitLeadsToAShareOfTheSameGPU(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Shared, "a")
	w.setQueue("q", "limit: {gpu: 500m}")
	wholeOrShare := "requests: [{name: r, firstAvailable: [{name: whole, deviceClassName: gpu.nvidia.com}, {name: share, deviceClassName: gpu.nvidia.com, " + memory("10Gi") + "}]}]"
	w.submit(job("j", 2, 0).in("q").devices(wholeOrShare))
	w.expectRunning("j=2")
	for _, claim := range []string{"j-0", "j-1"} {
		if request := results(w.claims[claim])[0].Request; request != "r/share" {
			t.Fatalf("%s got %s", claim, request)
		}
	}
}
