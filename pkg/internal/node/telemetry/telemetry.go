// Package telemetry is what can be read from a node's hardware at one moment, before anything is made of it.
// A nil pointer is a figure that could not be read.
package telemetry

import (
	"context"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Source is a node's hardware, real or simulated.
type Source interface {
	// Read returns soon whatever the hardware does, and says what it had to leave out.
	Read(ctx context.Context) Reading
}

// Reading is one look at a node.
type Reading struct {
	Driver, Clique string
	// GPUs keeps a GPU that has been lost, as last seen, so that the link matrix stays whole.
	GPUs []GPU
	NICs []NIC
	// PassedThrough has the bus ids of the devices that VFIO keeps for virtual machines, and which the driver so does not count.
	PassedThrough []string
	// Unknown has a sentence for each thing that could not be read. It is the same while the cause is.
	Unknown []string
	// Lacks repeats the sentences that are about a source which could not be reached.
	Lacks []v1alpha1.Lack
}

type (
	// Percent is a utilization.
	Percent float64
	// Bytes is an amount of memory.
	Bytes uint64
	// Milliwatts is a power draw.
	Milliwatts uint32
	// Millijoules is the energy used since the driver was loaded.
	Millijoules uint64
	// Celsius is a temperature.
	Celsius uint32
)

// Xid is the code of an error that the driver reports.
type Xid uint64

// GPU is one physical GPU.
type GPU struct {
	// GPU has the identity, the links and the MIG instances. Its Health and Use are empty.
	v1alpha1.GPU
	Fault Fault

	// Utilization is since the last reading where the GPU has GPM, and otherwise of the last moment.
	Utilization *Percent
	// Slices has an entry for each of MIG, in its order.
	Slices      []Slice
	MemoryUsed  *Bytes
	Power       *Milliwatts
	Energy      *Millijoules
	Temperature *Celsius
	Throttling  []Throttle

	// Xids came since the last reading.
	Xids     []Xid
	Recovery Recovery
	// CorrectedECC and UncorrectedECC count since the driver was loaded.
	CorrectedECC, UncorrectedECC *uint64
	Rows                         *Rows
	// Links has the NVLinks that the GPU has, whether or not they are in use.
	Links []Link
	// Switched is set if any link leads to an NVSwitch. LinksOff is set where none is meant to be up: under MIG, and while
	// the GPU's partition of the fabric is not in use.
	Switched, LinksOff bool
	Fabric             Fabric
}

// Recovery is the driver's own word on what a GPU needs. It is empty where that is unknown.
type Recovery string

const (
	// NoRecovery is a GPU that needs nothing.
	NoRecovery Recovery = "none"
	// DrainAndReset is one whose work may go on until it ends or has saved a checkpoint. The GPU must then be reset.
	DrainAndReset Recovery = "drain and reset"
	// ResetNow is one that must be reset, or its node rebooted.
	ResetNow Recovery = "reset"
)

// Fabric is how a GPU stands with the NVSwitches. It is empty for one that needs no registration with them.
type Fabric struct {
	State FabricState
	// Fault says why it was refused, or what is wrong though it has joined.
	Fault string
}

// FabricState is how far a GPU's registration with Fabric Manager has come.
type FabricState string

// The states.
const (
	FabricJoining FabricState = "joining"
	FabricJoined  FabricState = "joined"
	FabricRefused FabricState = "refused"
)

// Fault is why a GPU gave no figures. It is empty for one that answered.
type Fault string

// The faults.
const (
	Lost       Fault = "it has fallen off the bus"
	NeedsReset Fault = "it needs a reset"
	// Silent is a call that hangs or a driver that is gone, which says nothing of the GPU itself.
	Silent Fault = "the driver does not answer"
)

// Slice is one MIG instance.
type Slice struct {
	// Placement is its first memory slice, and ProfileID the number that NVML gives its profile.
	Placement, ProfileID *int
	Utilization          *Percent
	MemoryUsed           *Bytes
}

// Throttle is a reason for which a GPU's clocks are held down.
type Throttle string

// The reasons.
const (
	PowerCap        Throttle = "power_cap"
	Slowdown        Throttle = "hardware_slowdown"
	SoftwareThermal Throttle = "software_thermal"
	HardwareThermal Throttle = "hardware_thermal"
	PowerBrake      Throttle = "power_brake"
)

// Rows counts the rows of memory that have been remapped.
type Rows struct {
	Correctable, Uncorrectable int
	// Pending takes effect at the next reset.
	Pending, Failed bool
}

// Link is one NVLink.
type Link struct {
	Index int
	Up    bool
	// Errors counts those that cost a replay or a recovery.
	Errors *uint64
	// OnlyRecoveries is set if Errors has no replays, as from NVLink 5.
	OnlyRecoveries bool
}

// NIC is an InfiniBand or RoCE adapter.
type NIC struct {
	// NIC has the identity. Its Health is empty.
	v1alpha1.NIC
	Ports []Port
}

// Port is one port of a NIC.
type Port struct {
	Number int
	// LinkLayer is InfiniBand, or Ethernet for RoCE.
	LinkLayer     string
	Active        bool
	BitsPerSecond uint64
	// Detached is set for an Ethernet port whose interface is in a pod, or is switched off. Its going down is then no fault.
	Detached bool
	// Downs counts the times that the link went down, and Errors the damaged symbols and packets.
	Downs, Errors *uint64
}
