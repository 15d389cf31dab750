package agents

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// offTheBus is the one Xid after which a GPU no longer answers.
const offTheBus telemetry.Xid = 79

// A GPU's power and temperature rise evenly with its load. The figures are made up, and the same for every model.
const (
	restingPower, powerPerPercent = 70_000, 6_300
	restingHeat, heatPerPercent   = 35, 0.4
)

// node is a machine's Source and Tenancy. Tenants gives those of the latest reading.
type node struct {
	machine hardware.Machine
	look    func() (*v1.Node, []kubelet.Running)
	plugin  *plugin
	// sound is the reading of the machine with nothing running and nothing wrong.
	sound telemetry.Reading

	read time.Time
	xids xids
	// energy starts again at a reset, which is how an agent learns of one.
	energy  []telemetry.Millijoules
	tenants []telemetry.Tenant
}

func newNode(machine hardware.Machine, look func() (*v1.Node, []kubelet.Running)) *node {
	status := machine.GPUNode().Status
	sound := telemetry.Reading{Driver: hardware.DriverVersion, Clique: status.Clique}
	for _, gpu := range status.GPUs {
		gpu.Health = v1alpha1.Health{}
		links := make([]telemetry.Link, slices.Max(gpu.NVLinks))
		for i := range links {
			links[i] = telemetry.Link{Index: i, Up: true, Errors: new(uint64)}
		}
		sound.GPUs = append(sound.GPUs, telemetry.GPU{GPU: gpu, Links: links})
	}
	for _, part := range machine.Precut() {
		sound.GPUs[part.GPU].MIG = append(sound.GPUs[part.GPU].MIG, part.MIG)
	}
	for _, nic := range status.NICs {
		nic.Health = v1alpha1.Health{}
		sound.NICs = append(sound.NICs, telemetry.NIC{NIC: nic, Ports: []telemetry.Port{{Number: 1, Active: true}}})
	}
	return &node{
		machine: machine, look: look, plugin: &plugin{node: machine.Node, offered: machine.PluginParts()},
		sound: sound, energy: make([]telemetry.Millijoules, len(sound.GPUs)),
	}
}

func (n *node) Read(context.Context) telemetry.Reading {
	object, pods := n.look()
	reading := n.sound
	reading.GPUs = slices.Clone(reading.GPUs)
	var elapsed time.Duration
	if !n.read.IsZero() {
		elapsed = time.Since(n.read)
	}
	use := n.host(pods, reading.GPUs)

	xids, err := parseXids(object.Annotations[annotationXid], len(reading.GPUs))
	if err != nil {
		xids, reading.Unknown = n.xids, []string{err.Error()}
	}
	for i := range reading.GPUs {
		gpu := &reading.GPUs[i]
		load := use[hardware.Part{GPU: i}]
		for _, instance := range gpu.MIG {
			load += use[hardware.Part{GPU: i, MIG: instance}] / telemetry.Percent(len(gpu.MIG))
		}
		power := telemetry.Milliwatts(restingPower + powerPerPercent*load)
		n.energy[i] += 1 + telemetry.Millijoules(float64(power)*elapsed.Seconds())
		if len(n.xids[i]) > 0 && len(xids[i]) == 0 {
			n.energy[i] = 0
		}
		// They come again at each reading, so that the GPU is not forgiven before it is reset.
		gpu.Xids = xids[i]
		if slices.Contains(gpu.Xids, offTheBus) {
			gpu.Fault = telemetry.Lost
			continue
		}
		gpu.Energy, gpu.Power, gpu.Temperature = new(n.energy[i]), &power, new(telemetry.Celsius(restingHeat+heatPerPercent*load))
		if len(gpu.MIG) == 0 {
			gpu.Utilization = &load
		}
		for _, instance := range gpu.MIG {
			gpu.Slices = append(gpu.Slices, telemetry.Slice{Utilization: new(use[hardware.Part{GPU: i, MIG: instance}])})
		}
	}
	n.xids = xids
	return reading
}

// host makes tenants of the pods, cuts the instances that they have claimed, and returns how hard each part is worked.
func (n *node) host(pods []kubelet.Running, gpus []telemetry.GPU) map[hardware.Part]telemetry.Percent {
	now, use := time.Now(), map[hardware.Part]telemetry.Percent{}
	stalled := map[types.UID]map[v1alpha1.Input]time.Duration{}
	for _, tenant := range n.tenants {
		stalled[tenant.UID] = tenant.Stalled
	}
	n.plugin.handOut(pods)
	n.tenants = nil
	for _, pod := range pods {
		tenant := telemetry.Tenant{
			NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, UID: pod.UID,
			Stalled: map[v1alpha1.Input]time.Duration{},
		}
		maps.Copy(tenant.Stalled, stalled[pod.UID])
		if pod.Load.StarvedOf != "" && !n.read.IsZero() {
			tenant.Stalled[pod.Load.StarvedOf] += now.Sub(n.read) / 2
		}
		for _, part := range n.partsOf(pod) {
			gpu := &gpus[part.GPU]
			if part.MIG.UUID != "" && !slices.Contains(gpu.MIG, part.MIG) {
				gpu.MIG = append(slices.Clone(gpu.MIG), part.MIG)
			}
			use[part] = min(100, use[part]+pod.Load.Use)
			tenant.Devices = append(tenant.Devices, telemetry.Device{GPU: gpu.UUID, MIG: part.MIG.UUID})
		}
		if len(tenant.Devices) > 0 {
			n.tenants = append(n.tenants, tenant)
		}
	}
	n.read = now
	return use
}

func (n *node) partsOf(pod kubelet.Running) []hardware.Part {
	parts := n.plugin.partsOf(pod)
	for _, device := range pod.Devices {
		if part, found := n.machine.PartOf(device); found {
			parts = append(parts, part)
		}
	}
	return parts
}

func (n *node) Tenants(context.Context, []telemetry.GPU) ([]telemetry.Tenant, error) {
	return n.tenants, nil
}
