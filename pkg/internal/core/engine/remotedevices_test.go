package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// attached publishes devices that every node reaches, and a class with the driver's name.
func (w *world) attached(driver string, count int) {
	w.addClass(parse[resourceapi.DeviceClass](w, fmt.Sprintf(`{metadata: {name: %s}, spec: {selectors: [{cel: {expression: "device.driver == '%[1]s'"}}]}}`, driver)))
	devices := make([]string, count)
	for i := range devices {
		devices[i] = fmt.Sprintf("{name: d%d}", i)
	}
	w.publish(parse[resourceapi.ResourceSlice](w, fmt.Sprintf(
		"{metadata: {name: %s}, spec: {driver: %[1]s, allNodes: true, pool: {name: site, resourceSliceCount: 1}, devices: [%s]}}", driver, strings.Join(devices, ", "))))
}

func TestAQuotaOfNetworkAttachedGPUsIsReclaimed(t *testing.T) {
	const class = "deviceClassName: gpu.example.com"
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.node("a", 0)
		w.node("b", 0)
		w.slowController = rapid.Bool().Draw(t, "slow controller")
		w.attached("gpu.example.com", 12)
		w.setQueue("owner", "quota: {gpu: 12}")
		borrowers, pods, each := rapid.IntRange(1, 12).Draw(t, "borrowers"), rapid.IntRange(1, 3).Draw(t, "pods"), rapid.IntRange(1, 4).Draw(t, "each")
		w.submit(singles("b", borrowers, 0).claiming(class).on(corev1.LabelHostname, "a"))
		w.submit(job("j", pods, 0).claiming(fmt.Sprint(class, ", count: ", each)).in("owner").on(corev1.LabelHostname, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "node")))
		w.run(10 * time.Second)
		w.sweep()
		w.run(time.Minute)
		w.expectRunning(fmt.Sprintf("j=%d b=%d", pods, min(borrowers, 12-pods*each)))
	})
}

func TestANodeAndANetworkAttachedDeviceAreClearedTogether(t *testing.T) {
	for name, preemptor := range map[string]jobSpec{
		"a claim of its own": job("j", 1, 0),
		"a shared claim":     job("j", 2, 0),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
			w.attached("licence", 1)
			w.attached("other", 1)
			w.setQueue("owner", "quota: {gpu: 16}")
			w.submit(job("gpus", 1, 0).claiming("count: 8").on(corev1.LabelHostname, "a"),
				job("licensed", 1, 0).claiming("", "deviceClassName: licence").on(corev1.LabelHostname, "b"),
				job("bystander", 1, 0).claiming("", "deviceClassName: other").on(corev1.LabelHostname, "b"))
			w.submit(preemptor.claiming("count: 8", "deviceClassName: licence").sharing("common").in("owner").on(corev1.LabelHostname, "a"))
			w.run(time.Minute)
			w.expectRunning(fmt.Sprintf("j=%d gpus=0 licensed=0 bystander=1", preemptor.pods))
		})
	}
}

func TestNothingIsEvictedWhileANetworkAttachedDeviceCannotBeHad(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.attached("licence", 2)
	w.setQueue("owner", "quota: {gpu: 8}")
	w.submit(job("own", 1, 0).claiming("", "deviceClassName: licence").in("owner"), job("borrower", 1, 0).claiming("", "deviceClassName: licence"))
	w.submit(job("j", 1, 0).claiming("", "deviceClassName: licence, count: 2").in("owner"))
	w.run(time.Hour)
	w.expectEvicted("")
	w.expectRunning("j=0")
}
