package monitor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// burst works a GPU for one sample in every so many.
func (r *rig) burst(gpu, every, offset int) {
	r.use(gpu, 0)
	if (int(r.now.Sub(epoch)/DefaultTiming.Sample)+offset)%every == 0 {
		r.use(gpu, 100)
	}
}

func (r *rig) writesAMinute(span time.Duration) float64 {
	before := len(r.writes)
	r.pass(span)
	return float64(len(r.writes)-before) / span.Minutes()
}

func TestASteadyNodeWritesLessThanOnceAMinute(t *testing.T) {
	for name, each := range map[string]func(r *rig, gpu int){
		"busy":         func(r *rig, gpu int) { r.use(gpu, telemetry.Percent(30+r.now.Second())) },
		"idle":         func(r *rig, gpu int) { r.use(gpu, 0) },
		"short pauses": func(r *rig, gpu int) { r.burst(gpu, 6, gpu) },
		"long pauses":  func(r *rig, gpu int) { r.burst(gpu, 22, 3*gpu) },
		"pods come and go": func(r *rig, gpu int) {
			r.pods[gpu] = tenant(fmt.Sprint(gpu, "-", r.now.Unix()/20), r.pods[gpu].Devices...)
		},
		"a flapping driver": func(r *rig, _ int) { r.Unknown = []string{fmt.Sprint(r.now.Second() % 2)} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 8)
			r.each = func() {
				for gpu := range r.GPUs {
					each(r, gpu)
				}
			}
			rate := r.writesAMinute(6 * time.Hour)
			t.Logf("%.2f writes a minute", rate)
			expect(t, "under one a minute", rate < 1, true)
			for i, status := range r.writes[1:] {
				if gap := status.Heartbeat.Sub(r.writes[i].Heartbeat.Time); gap > status.HeartbeatEvery.Duration {
					t.Fatalf("%s passed between two writes", gap)
				}
			}
		})
	}
}

func TestNoRhythmOfBurstsCostsAWriteAMinute(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		periods := rapid.SliceOfN(rapid.IntRange(1, 300), 1, 8).Draw(rt, "samples between bursts")
		r := newRig(t, len(periods))
		r.each = func() {
			for gpu, every := range periods {
				r.burst(gpu, every, 7*gpu)
			}
		}
		r.pass(time.Hour)
		if rate := r.writesAMinute(2 * time.Hour); rate >= 1 {
			rt.Fatalf("%.2f writes a minute", rate)
		}
	})
}

func TestIdlenessIsProvedAtEachMultiple(t *testing.T) {
	r := newRig(t, 2)
	// The other pod has used up all that flapping may, and samples fall between whole seconds.
	r.each = func() { r.burst(1, 16, 0) }
	r.sampleAfter(5300 * time.Millisecond)
	r.pass(time.Hour)
	r.use(0, 0)
	r.pass(6 * time.Minute)
	var proved []time.Duration
	for _, status := range r.writes {
		if pod := status.Pods[0]; pod.Activity == v1alpha1.Idle {
			proved = append(proved, status.Heartbeat.Sub(pod.Since.Time))
		}
	}
	for multiple := time.Minute; multiple <= 5*time.Minute; multiple += time.Minute {
		if !slices.ContainsFunc(proved, func(d time.Duration) bool { return multiple <= d && d <= multiple+DefaultTiming.Sample }) {
			t.Errorf("no write proved %s as it passed: %v", multiple, proved)
		}
	}
}

func TestWhatIsWrittenAtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*rig)
		// urgent is written even when the budget is spent.
		news, urgent bool
	}{
		"an idle pod wakes":      {func(r *rig) { r.use(0, 50) }, true, true},
		"it becomes unknown":     {func(r *rig) { r.pods[0].Stalled = nil }, true, true},
		"a GPU fails":            {func(r *rig) { r.GPUs[1].Xids = []telemetry.Xid{48} }, true, true},
		"a port fails":           {func(r *rig) { r.NICs[0].Ports[0].Active = false }, true, true},
		"a GPU is degraded":      {func(r *rig) { r.GPUs[1].Xids = []telemetry.Xid{74} }, true, false},
		"links change":           {func(r *rig) { r.GPUs[1].NVLinks = []int{18, 0, 0} }, true, false},
		"a busy pod is unknown":  {func(r *rig) { r.pods[1].Stray = true }, true, false},
		"a degraded GPU is left": {func(r *rig) { r.pods = r.pods[:2] }, true, false},
		"a pod is replaced":      {func(r *rig) { r.pods[1] = tenant("1b", r.pods[1].Devices...) }, false, false},
		"utilization changes":    {func(r *rig) { r.use(1, 40) }, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			for spent, want := range map[bool]bool{false: tc.news, true: tc.urgent} {
				r := newRig(t, 3)
				r.use(0, 0)
				r.GPUs[2].Xids = []telemetry.Xid{74}
				r.pass(65 * time.Second)
				if spent {
					r.pacer.budget.ReserveN(r.now, budgetSize)
				}
				before := len(r.writes)
				tc.change(r)
				r.step()
				expect(t, fmt.Sprint("written, with the budget spent: ", spent), len(r.writes) > before, want)
			}
		})
	}
}
