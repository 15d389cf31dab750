package nvmlstub

import (
	"fmt"
	"slices"
)

// Machine is what the stub plays. All of it may change while it does, but for where devices sit.
type Machine struct {
	Driver string
	GPUs   []GPU
	NICs   []NIC
	// Fabric is nil where the GPUs know of none.
	Fabric *Fabric
	// NoNodeLevel makes NVML call every path between two host bridges SYS, as it does on some hosts.
	NoNodeLevel bool

	// NoDriver unloads the driver. When it is back, a program must initialize NVML anew.
	NoDriver bool
	// Mismatch makes the driver refuse the library's version.
	Mismatch bool
	// Denied takes the devices away from the process, so that NVML cannot start again.
	Denied bool
	// Hang names a function, or is EveryCall. Such calls do not return until it is cleared.
	Hang string
}

// EveryCall is a Hang that spares no function.
const EveryCall = "*"

// Fabric is a multi-node NVLink domain.
type Fabric struct {
	// Cluster is zero on a machine whose switches lead to no other.
	Cluster [16]byte
	Clique  uint32
	// Joining is set until the fabric manager has registered the GPUs.
	Joining bool
	// Status is how the registration has ended, and HealthMask has the fields of NVML_GPU_FABRIC_HEALTH_MASK.
	Status     Return
	HealthMask uint32
}

// Slot is a device's place in the PCIe tree. Host bridges are numbered within a NUMA node, and switches within what is
// above them.
type Slot struct {
	// NUMA is -1 where the firmware does not say.
	NUMA, HostBridge int
	// Switches lead from the host bridge to the device.
	Switches []int
}

// GPU is one GPU. Its minor number is its position in the machine.
type GPU struct {
	UUID, Product string
	Slot          Slot
	Links         []Link
	LinkCounters  LinkCounters
	GPM           bool
	// MIG puts the GPU in MIG mode if it has any entry. One without a UUID is an empty slot.
	MIG []Instance

	// Utilization is in percent, and memory in bytes.
	Utilization                        int
	Memory, MemoryUsed, MemoryReserved uint64
	Milliwatts, Millijoules, Celsius   uint64
	Media                              Media
	// ClockReasons has the bits of nvmlClocksEventReasons.
	ClockReasons uint64

	// Xids has every Xid so far, so it may only grow.
	Xids []uint64
	// RecoveryAction is an nvmlDeviceGpuRecoveryAction_t.
	RecoveryAction               int
	CorrectedECC, UncorrectedECC uint64
	Rows                         Rows

	// Fault is what every call on the GPU returns.
	Fault Return
	// Gone takes the GPU out of the count as well, so that those after it move up.
	Gone bool
	// VFIO binds the GPU to vfio-pci. Set Gone with it.
	VFIO bool
	// Refuse has what some functions return, by name.
	Refuse map[string]Return
	// Hang is as the machine's, for calls on this GPU.
	Hang string
}

// Return is an nvmlReturn_t.
type Return int

// The errors that tests have use for.
const (
	NotSupported  Return = 3
	NoPermission  Return = 4
	Lost          Return = 15
	ResetRequired Return = 16
	UnknownError  Return = 999
)

// Rows counts remapped rows of memory.
type Rows struct {
	Correctable, Uncorrectable int
	Pending, Failed            bool
}

// Instance is a MIG instance.
type Instance struct {
	UUID, Profile                     string
	ProfileID, Placement, Utilization int
	MemoryUsed                        uint64
	Media                             Media
}

// Media is the utilization of the engines that run no kernels, in percent.
type Media struct{ Encoder, Decoder, JPEG, OpticalFlow int }

// Link is one end of an NVLink.
type Link struct {
	To   Remote
	Down bool
	// Asleep is a link that saves power. Only field 165 tells it from one that is down.
	Asleep              bool
	Replays, Recoveries uint64
}

// Remote is the position of a GPU in the machine, or a switch.
type Remote int

const (
	// HiddenSwitch is not on the machine's PCI bus, as in a virtual machine or a rack.
	HiddenSwitch Remote = -1 - iota
	// Switch is on the bus.
	Switch
)

// LinkCounters is how a GPU gives the errors of its links.
type LinkCounters int

const (
	// ByField is fields 161 and 162.
	ByField LinkCounters = iota
	// ByCall is nvmlDeviceGetNvLinkErrorCounter.
	ByCall
	// ByNVLink5Field is field 215, which counts recoveries alone.
	ByNVLink5Field
)

// NIC is an InfiniBand or RoCE adapter.
type NIC struct {
	Name  string
	Slot  Slot
	Ports []Port
}

// Port is one port of a NIC.
type Port struct {
	Ethernet, Down bool
	// InPod has the port's network interface moved out of the node's namespace.
	InPod                              bool
	Gigabits                           float64
	Downs, SymbolErrors, ReceiveErrors uint64
}

// Links returns so many links to one remote.
func Links(count int, to Remote) []Link { return slices.Repeat([]Link{{To: to}}, count) }

// NVSwitch returns a machine of idle H100s, half on each of two NUMA nodes, each with 18 links to hidden switches and
// a NIC on its PCIe switch. The UUIDs go to the first GPUs, and the rest get made-up ones.
func NVSwitch(gpus int, uuids ...string) Machine {
	m := Machine{Driver: "580.126.20", Fabric: &Fabric{}}
	for i := range gpus {
		slot := Slot{NUMA: 2 * i / gpus, HostBridge: i, Switches: []int{0}}
		m.GPUs = append(m.GPUs, GPU{
			UUID: fmt.Sprintf("GPU-5ca1ab1e-0000-4000-8000-%012x", i), Product: "NVIDIA H100 80GB HBM3",
			Slot: slot, Links: Links(18, HiddenSwitch), GPM: true,
			Memory: 81559 << 20, MemoryReserved: 480 << 20, Milliwatts: 70_000, Millijoules: 1_000_000, Celsius: 30,
		})
		m.NICs = append(m.NICs, NIC{Name: fmt.Sprint("mlx5_", i), Slot: slot, Ports: []Port{{Gigabits: 400}}})
	}
	for i, uuid := range uuids {
		m.GPUs[i].UUID = uuid
	}
	return m
}
