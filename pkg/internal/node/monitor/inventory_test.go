package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

func TestAStartWithoutADriverKeepsTheInventory(t *testing.T) {
	r := newRig(t, 2)
	r.GPUs[1].Xids = []telemetry.Xid{48}
	r.pass(time.Minute)
	gpus := r.GPUs
	r.GPUs, r.Unknown = nil, []string{"no driver"}
	r.restart()
	r.pass(time.Hour)
	describe := func() string {
		var words []string
		for _, gpu := range r.stored().GPUs {
			words = append(words, fmt.Sprint(gpu.UUID, gpu.NVLinks, gpu.NICs, gpu.Health.State))
		}
		return strings.Join(words, ", ")
	}
	expect(t, "GPUs", describe(), "GPU-0[0 0] [PIX], GPU-1[0 0] [PIX]Failed")
	expect(t, "since", r.stored().GPUs[1].Health.Since.Time, epoch)

	r.NICs = nil
	r.step()
	expect(t, "GPUs among other NICs", describe(), "GPU-0[0 0] [], GPU-1[0 0] []Failed")

	r.GPUs, r.Unknown = []telemetry.GPU{gpus[0], {GPU: v1alpha1.GPU{Index: 1}, Fault: telemetry.Lost}}, nil
	r.step()
	expect(t, "with one that has no name", describe(), "GPU-0[0 0] [PIX]Healthy, GPU-1[0 0] []Failed")
}

// count has the driver list only the GPUs of those numbers. Two are joined by the sum of their numbers in NVLinks.
func (r *rig) count(numbers ...int) {
	r.GPUs = nil
	for i, n := range numbers {
		gpu := v1alpha1.GPU{Index: i, UUID: fmt.Sprint("GPU-", n), BusID: fmt.Sprint("bus-", n), NVLinks: make([]int, len(numbers))}
		for j, other := range numbers {
			if j != i {
				gpu.NVLinks[j] = n + other
			}
		}
		r.GPUs = append(r.GPUs, telemetry.GPU{GPU: gpu})
	}
}

func TestARestartKeepsAnUncountedGPU(t *testing.T) {
	const kept = "0 GPU-0 [0 1 2] Healthy, 1 GPU-1 [1 0 3] Failed, 2 GPU-2 [2 3 0] Healthy"
	for name, tc := range map[string]struct {
		then func(*rig)
		want string
	}{
		"still gone":      {func(*rig) {}, kept},
		"another restart": {(*rig).restart, kept},
		"back":            {func(r *rig) { r.count(0, 1, 2) }, strings.Replace(kept, "Failed", "Healthy", 1)},
		"replaced": {
			func(r *rig) { r.count(0, 5, 2); r.GPUs[1].BusID = "bus-1" },
			"0 GPU-0 [0 5 2] Healthy, 1 GPU-5 [5 0 7] Healthy, 2 GPU-2 [2 7 0] Healthy",
		},
		"a newcomer": {
			func(r *rig) { r.count(0, 2, 5) },
			"0 GPU-0 [0 1 2 5] Healthy, 1 GPU-1 [1 0 3 0] Failed, 2 GPU-2 [2 3 0 7] Healthy, 3 GPU-5 [5 0 7 0] Healthy",
		},
		"a neighbour hangs": {
			func(r *rig) { r.GPUs[1] = telemetry.GPU{GPU: v1alpha1.GPU{Index: 1}, Fault: telemetry.Silent} },
			strings.TrimSuffix(kept, "Healthy"),
		},
		"a reboot": {func(r *rig) { r.boot = "second"; r.restart() }, "0 GPU-0 [0 2] Healthy, 1 GPU-2 [2 0] Healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 3)
			r.count(0, 1, 2)
			r.step()
			r.count(0, 2)
			r.restart()
			r.pass(time.Hour)
			expect(t, "holders", fmt.Sprint(r.stored().GPUs[1].Use.Pods), "[ns/1]")
			tc.then(r)
			r.step()
			var words []string
			for _, gpu := range r.stored().GPUs {
				words = append(words, fmt.Sprintf("%d %s %v %s", gpu.Index, gpu.UUID, gpu.NVLinks, gpu.Health.State))
			}
			expect(t, "GPUs", strings.Join(words, ", "), tc.want)
		})
	}
}
