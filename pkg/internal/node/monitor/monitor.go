// Package monitor is the core of the node agent. It judges readings of a node's hardware and pods, and keeps the node's
// GPUNode up to date. Only Run has a clock and a client.
package monitor

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// Config says which node is watched, and how.
type Config struct {
	Node string
	// NodeUID is that of the Node, which owns the GPUNode. Where it is empty, Run gets the Node.
	NodeUID types.UID
	// BootID is the kernel's. It is empty for a node that never reboots.
	BootID   string
	Hardware telemetry.Source
	// Tenancy is nil where pods are not looked at.
	Tenancy telemetry.Tenancy
	Timing  Timing
	// OnWrite, if set, is told how each of Run's attempts to write has ended.
	OnWrite func(error)
	// NoFarewell leaves out the write with which Run ends, for an API server that ends with it.
	NoFarewell bool
}

// Timing is a monitor's pace. Every duration is positive.
type Timing struct {
	// Sample is the time between two readings.
	Sample time.Duration
	// QuietAfter is how long a pod is watched before it is called Idle or Starved.
	QuietAfter time.Duration
	// Heartbeat is the longest time between two writes.
	Heartbeat time.Duration
	// Forgive is how long a device must show no sign of trouble to be healthy again. One that keeps failing waits longer.
	Forgive time.Duration
}

// DefaultTiming keeps a steady node under one write a minute.
var DefaultTiming = Timing{Sample: 5 * time.Second, QuietAfter: time.Minute, Heartbeat: 100 * time.Second, Forgive: 15 * time.Minute}

// unbroken says whether two samples are so close that nothing is taken to have happened between them. A clock that was
// set back or forward breaks them too.
func (t Timing) unbroken(earlier, later time.Time) bool {
	const hiccup = 2 * time.Second
	return !later.Before(earlier) && later.Sub(earlier) <= 3*t.Sample+hiccup
}

// Snapshot is one sample, and what was made of it. Nothing in it changes afterwards.
type Snapshot struct {
	// Reading has the same GPUs and NICs as Status, in the same order.
	Reading telemetry.Reading
	Tenants []telemetry.Tenant
	Status  v1alpha1.GPUNodeStatus

	at time.Time
	// restless has the pods that have lately woken from idleness, and may well do so again.
	restless map[types.UID]bool
}

// Monitor remembers what one sample must know of those before it. It is for one goroutine.
type Monitor struct {
	config    Config
	sampled   time.Time
	inventory inventory
	gpus      map[gpuKey]*gpuHealth
	nics      map[string]*nicHealth
	activity  activity
}

// New returns a monitor that has seen nothing yet.
func New(config Config) *Monitor {
	return &Monitor{
		config: config, gpus: map[gpuKey]*gpuHealth{}, nics: map[string]*nicHealth{},
		inventory: inventory{holders: map[gpuKey][]string{}},
		activity:  activity{timing: config.Timing, quiet: map[string]time.Time{}},
	}
}

// Sample reads the node and judges it as of now.
func (m *Monitor) Sample(ctx context.Context, now time.Time) Snapshot {
	// What is reported is wall time, so that is what must have no gap.
	now = now.Round(0)
	timing := m.config.Timing
	if !timing.unbroken(m.sampled, now) {
		m.activity.interrupt()
	}
	m.sampled = now

	reading := excusePassedThrough(m.inventory.complete(m.config.Hardware.Read(ctx)))
	status := v1alpha1.GPUNodeStatus{
		Heartbeat: stamp(now), HeartbeatEvery: metav1.Duration{Duration: timing.Heartbeat},
		BootID: m.config.BootID, Driver: reading.Driver, Clique: reading.Clique,
		Unknown: slices.Clone(reading.Unknown), Lacks: slices.Clone(reading.Lacks),
		GPUs: slices.Grow([]v1alpha1.GPU(nil), len(reading.GPUs)),
	}
	tenants, err := m.tenants(ctx, reading.GPUs)
	if err != nil {
		lack := v1alpha1.Lack{Source: v1alpha1.SourceKubelet, Message: "which pods hold the GPUs: " + err.Error()}
		status.Unknown, status.Lacks = append(status.Unknown, lack.Message), append(status.Lacks, lack)
	}
	snapshot := Snapshot{Reading: reading, Tenants: tenants, at: now}
	status.Pods, snapshot.restless = m.activity.judge(reading.GPUs, tenants, now)

	for _, gpu := range reading.GPUs {
		key, judged := keyOf(gpu.GPU), gpu.GPU
		judged.Health = entry(m.gpus, key).judge(gpu, reading.GPUs, now, timing)
		if err == nil {
			m.inventory.holders[key] = holders(gpu.UUID, tenants)
		}
		// The scheduler must learn whom a failure has hit, even while the kubelet is away.
		if err == nil || judged.Health.State == v1alpha1.Failed {
			judged.Use.Pods = m.inventory.holders[key]
		}
		judged.Use.IdleSince = m.activity.idleSince(gpu.UUID, now)
		status.GPUs = append(status.GPUs, judged)
	}
	for _, nic := range reading.NICs {
		judged := nic.NIC
		judged.Health = entry(m.nics, nic.Name).judge(nic, now, timing)
		status.NICs = append(status.NICs, judged)
	}
	snapshot.Status = bounded(status)
	return snapshot
}

func (m *Monitor) tenants(ctx context.Context, gpus []telemetry.GPU) ([]telemetry.Tenant, error) {
	if m.config.Tenancy == nil {
		return nil, nil
	}
	tenants, err := m.config.Tenancy.Tenants(ctx, gpus)
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(tenants), byName), nil
}

// adopt takes over what an earlier agent knew, which the hardware will not say again.
func (m *Monitor) adopt(stored v1alpha1.GPUNodeStatus, now time.Time) {
	if stored.BootID != m.config.BootID {
		m.suspect(stored)
		return
	}
	now = now.Round(0)
	m.inventory.adopt(stored)
	for _, gpu := range stored.GPUs {
		entry(m.gpus, keyOf(gpu)).adopt(gpu.Health, now)
	}
	for _, nic := range stored.NICs {
		entry(m.nics, nic.Name).adopt(nic.Health, now)
	}
}

// suspect keeps of an earlier boot only which links ought to be up, so that one which is still down is not taken for
// one that has no cable.
func (m *Monitor) suspect(stored v1alpha1.GPUNodeStatus) {
	for _, gpu := range stored.GPUs {
		entry(m.gpus, keyOf(gpu)).beforeBoot = gpu.Health.Reason
	}
	for _, nic := range stored.NICs {
		if nic.Health.State == v1alpha1.Failed {
			entry(m.nics, nic.Name).wasActive = true
		}
	}
}

func entry[K comparable, V any](all map[K]*V, key K) *V {
	if all[key] == nil {
		all[key] = new(V)
	}
	return all[key]
}

// stamp is a time as the API server keeps it, in whole seconds.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// stampAfter rounds up, for the start of a span that must not be overstated.
func stampAfter(t time.Time) metav1.Time { return stamp(t.Add(time.Second - 1)) }
