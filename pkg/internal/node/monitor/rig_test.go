package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// machine is a node whose every figure a test sets.
type machine struct {
	telemetry.Reading
	pods []telemetry.Tenant
	err  error
}

// newMachine has busy GPUs, and on each a pod whose name and UID are its index.
func newMachine(gpus int) *machine {
	m := &machine{}
	m.NICs = []telemetry.NIC{{NIC: v1alpha1.NIC{Name: "mlx5_0"}, Ports: []telemetry.Port{{Number: 1, Active: true}}}}
	for i := range gpus {
		uuid := fmt.Sprint("GPU-", i)
		m.GPUs = append(m.GPUs, telemetry.GPU{GPU: v1alpha1.GPU{
			Index: i, UUID: uuid, NVLinks: make([]int, gpus), NICs: []v1alpha1.Distance{v1alpha1.OneBridge},
		}})
		m.use(i, 100)
		m.pods = append(m.pods, tenant(fmt.Sprint(i), telemetry.Device{GPU: uuid}))
	}
	return m
}

func tenant(name string, devices ...telemetry.Device) telemetry.Tenant {
	return telemetry.Tenant{
		NamespacedName: types.NamespacedName{Namespace: "ns", Name: name}, UID: types.UID(name),
		Devices: devices, Stalled: map[v1alpha1.Input]time.Duration{},
	}
}

func (m *machine) use(gpu int, percent telemetry.Percent) { m.GPUs[gpu].Utilization = &percent }

func (m *machine) Read(context.Context) telemetry.Reading {
	reading := m.Reading
	reading.GPUs, reading.NICs = slices.Clone(m.GPUs), slices.Clone(m.NICs)
	for i := range m.GPUs {
		m.GPUs[i].Xids = nil
	}
	return reading
}

func (m *machine) Tenants(context.Context, []telemetry.GPU) ([]telemetry.Tenant, error) {
	pods := slices.Clone(m.pods)
	for i := range pods {
		pods[i].Stalled = maps.Clone(pods[i].Stalled)
	}
	return pods, m.err
}

// rig runs a monitor and its pacer on a virtual clock, against an API server that takes every write.
type rig struct {
	*machine
	ctx     context.Context
	monitor *Monitor
	pacer   *pacer
	now     time.Time
	boot    string
	// each, if set, is called before every sample.
	each   func()
	status v1alpha1.GPUNodeStatus
	writes []v1alpha1.GPUNodeStatus
}

func newRig(t *testing.T, gpus int) *rig {
	r := &rig{machine: newMachine(gpus), ctx: t.Context(), now: epoch.Add(-DefaultTiming.Sample)}
	r.restart()
	return r
}

// restart replaces the agent with one that has only what was written.
func (r *rig) restart() {
	r.monitor = New(Config{Node: "n", BootID: r.boot, Hardware: r.machine, Tenancy: r.machine, Timing: DefaultTiming})
	r.pacer = newPacer("n", DefaultTiming)
	if len(r.writes) > 0 {
		r.monitor.adopt(r.stored(), r.now)
	}
}

func (r *rig) stored() v1alpha1.GPUNodeStatus { return r.writes[len(r.writes)-1] }

func (r *rig) sampleAfter(wait time.Duration) {
	r.now = r.now.Add(wait)
	if r.each != nil {
		r.each()
	}
	snapshot := r.monitor.Sample(r.ctx, r.now)
	r.status = snapshot.Status
	if status, due := r.pacer.next(snapshot); due {
		r.pacer.wrote(status, r.now)
		r.writes = append(r.writes, status)
	}
}

func (r *rig) step() { r.sampleAfter(DefaultTiming.Sample) }

func (r *rig) pass(span time.Duration) {
	for range span / DefaultTiming.Sample {
		r.step()
	}
}

// stall has the first pod wait for an input for that share of the time.
func (r *rig) stall(input v1alpha1.Input, share float64) {
	r.pods[0].Stalled[input] += time.Duration(share * float64(DefaultTiming.Sample))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
