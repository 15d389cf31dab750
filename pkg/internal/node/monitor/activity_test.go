package monitor

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// doing gives the first pod's activity, and when it began.
func doing(status v1alpha1.GPUNodeStatus) string {
	if len(status.Pods) == 0 {
		return "unlisted"
	}
	pod := status.Pods[0]
	if pod.Since.IsZero() {
		return string(pod.Activity)
	}
	return strings.Join(strings.Fields(fmt.Sprint(pod.Activity, " ", pod.StarvedOf, " since ", pod.Since.Sub(epoch))), " ")
}

func (r *rig) cut(mine, other *telemetry.Percent) {
	gpu := &r.GPUs[0]
	gpu.Utilization, gpu.MIG = nil, []v1alpha1.MIGInstance{{UUID: "mine"}, {UUID: "other"}}
	gpu.Slices = []telemetry.Slice{{Utilization: mine}, {Utilization: other}}
	r.pods[0].Devices[0].MIG = "mine"
}

func TestActivity(t *testing.T) {
	quiet, busy := new(telemetry.Percent(0)), new(telemetry.Percent(90))
	for name, tc := range map[string]struct {
		each func(*rig)
		want string
	}{
		"quiet":            {func(r *rig) { r.use(0, 1) }, "Idle since 0s"},
		"a little work":    {func(r *rig) { r.use(0, 2) }, "Busy"},
		"one GPU of two":   {func(r *rig) { r.pods[0].Devices = []telemetry.Device{{GPU: "GPU-0"}, {GPU: "GPU-1"}} }, "Busy"},
		"a busy neighbour": {func(r *rig) { r.cut(quiet, busy) }, "Idle since 0s"},
		"a busy instance":  {func(r *rig) { r.cut(busy, quiet) }, "Busy"},
		"a mute instance":  {func(r *rig) { r.cut(nil, quiet) }, ""},
		"faint pressure":   {func(r *rig) { r.stall(v1alpha1.CPU, 0.001) }, "Idle since 0s"},
		"some pressure":    {func(r *rig) { r.stall(v1alpha1.CPU, 0.07) }, "Busy"},
		"starved":          {func(r *rig) { r.use(0, 15); r.stall(v1alpha1.CPU, 0.2); r.stall(v1alpha1.IO, 0.6) }, "Starved IO since 0s"},
		"pressed but fed":  {func(r *rig) { r.use(0, 60); r.stall(v1alpha1.IO, 0.6) }, "Busy"},
		"no figure":        {func(r *rig) { r.GPUs[0].Utilization = nil }, ""},
		"not a number":     {func(r *rig) { r.use(0, telemetry.Percent(math.NaN())) }, ""},
		"a silent driver":  {func(r *rig) { r.GPUs[0].Fault = telemetry.Silent }, ""},
		"an unknown GPU":   {func(r *rig) { r.pods[0].Devices[0].GPU = "other" }, ""},
		"a stray device":   {func(r *rig) { r.pods[0].Stray = true }, ""},
		"no cgroup":        {func(r *rig) { r.pods[0].Stalled = nil }, ""},
		"no UID":           {func(r *rig) { r.pods[0].UID = "" }, ""},
		"no kubelet":       {func(r *rig) { r.err = errors.New("away") }, "unlisted"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			r.use(0, 0)
			r.each = func() { tc.each(r) }
			r.pass(time.Minute)
			if early := doing(r.status); strings.Contains(early, "since") {
				t.Errorf("it is %s before a minute is up", early)
			}
			r.step()
			expect(t, "activity", doing(r.status), tc.want)
		})
	}
}

func TestAMomentsWaitDoesNotEndIdleness(t *testing.T) {
	r := newRig(t, 1)
	r.use(0, 0)
	for range 20 {
		r.pass(30 * time.Second)
		r.stall(v1alpha1.IO, 0.1)
	}
	expect(t, "after autosaves", doing(r.stored()), "Idle since 0s")
	r.stall(v1alpha1.IO, 0.8)
	r.step()
	expect(t, "after a long wait", doing(r.stored()), "Busy")
}

func TestASteadyStallIsNeverIdle(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, 1)
		r.use(0, 0)
		r.pass(time.Duration(rapid.IntRange(0, 180).Draw(rt, "quiet seconds")) * time.Second)
		share := rapid.Float64Range(0.051, 1).Draw(rt, "share")
		r.each = func() { r.stall(v1alpha1.CPU, share) }
		r.pass(time.Minute)
		for range 100 {
			if r.status.Pods[0].Activity == v1alpha1.Idle {
				rt.Fatalf("%s at %s", doing(r.status), r.now.Sub(epoch))
			}
			r.step()
		}
	})
}

func TestUse(t *testing.T) {
	r := newRig(t, 2)
	r.use(0, 0)
	r.pods = append(r.pods, tenant("both", telemetry.Device{GPU: "GPU-0"}, telemetry.Device{GPU: "GPU-1"}))
	r.pass(2 * time.Minute)
	expect(t, "holders", fmt.Sprint(r.status.GPUs[0].Use.Pods), "[ns/0 ns/both]")
	expect(t, "quiet GPU", r.status.GPUs[0].Use.IdleSince.Time, epoch)
	expect(t, "busy GPU", r.status.GPUs[1].Use.IdleSince.IsZero(), true)
	expect(t, "utilization", *r.status.Pods[2].Utilization, 50)

	r.err, r.GPUs[1].Xids = errors.New("away"), []telemetry.Xid{79}
	r.step()
	expect(t, "holders without a kubelet", fmt.Sprint(r.stored().GPUs[0].Use.Pods, r.stored().GPUs[1].Use.Pods), "[] [ns/1 ns/both]")
	expect(t, "unknown", fmt.Sprint(r.stored().Unknown), "[which pods hold the GPUs: away]")
	expect(t, "lacks", fmt.Sprint(r.stored().Lacks), "[{Kubelet which pods hold the GPUs: away}]")
}

// Whatever happens, the stored object never claims more idleness than there was, and a long quiet is seen.
func TestIdlenessIsNeverOverstated(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, 1)
		sample := DefaultTiming.Sample
		for i := range rapid.IntRange(1, 40).Draw(rt, "spells") {
			wait := sample + time.Duration(rapid.IntRange(0, 999).Draw(rt, "late"))*time.Millisecond
			r.use(0, 0)
			switch rapid.IntRange(0, 7).Draw(rt, "disturbance") {
			case 0:
				r.use(0, 30)
			case 1:
				r.GPUs[0].Utilization = nil
			case 2:
				r.stall(v1alpha1.Memory, 0.9)
			case 3:
				r.err = errors.New("away")
			case 4:
				r.pods[0] = tenant(fmt.Sprint("new", i), r.pods[0].Devices...)
			case 5:
				wait = time.Minute
			case 6:
				wait = -time.Minute
			case 7:
				r.restart()
			}
			r.sampleAfter(wait)
			disturbed := r.now
			r.err = nil
			r.use(0, 0)
			quiet := rapid.IntRange(0, 30).Draw(rt, "quiet samples")
			for left := quiet; left >= 0; left-- {
				for _, pod := range r.stored().Pods {
					proved := r.stored().Heartbeat.Sub(pod.Since.Time)
					if pod.Activity == v1alpha1.Idle && (pod.Since.Time.Before(disturbed) || proved < time.Minute) {
						rt.Fatalf("disturbed at %s, but stored as %s for %s", disturbed.Sub(epoch), doing(r.stored()), proved)
					}
				}
				if left > 0 {
					r.step()
				}
			}
			if quiet >= 14 && r.status.Pods[0].Activity != v1alpha1.Idle {
				rt.Fatalf("%q after %d quiet samples", doing(r.status), quiet)
			}
		}
	})
}
