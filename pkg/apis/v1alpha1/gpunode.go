package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GPUNodes is the resource of GPUNode objects. It has no status subresource, so that one write creates an object whole.
var GPUNodes = GroupVersion.WithResource("gpunodes")

// +genclient
// +genclient:nonNamespaced
// +genclient:noStatus
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Product,type=string,JSONPath=`.status.gpus[0].product`
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=`.status.gpus[0].memory`
// +kubebuilder:printcolumn:name="Failed GPU",type=integer,JSONPath=`.status.gpus[?(@.health.state=="Failed")].index`
// +kubebuilder:printcolumn:name=Failure,type=string,JSONPath=`.status.gpus[?(@.health.state=="Failed")].health.reason`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.gpus[?(@.health.state=="Degraded")].health.reason`
// +kubebuilder:printcolumn:name=Unknown,type=string,JSONPath=`.status.unknown[0]`
// +kubebuilder:printcolumn:name=Heartbeat,type=date,JSONPath=`.status.heartbeat`
// +kubebuilder:printcolumn:name=Clique,type=string,priority=1,JSONPath=`.status.clique`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`

// A GPUNode describes the GPUs of the node of the same name. The columns of kubectl get show the first GPU,
// the first that has failed, the first that is degraded, and the first thing that the agent cannot see.
type GPUNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// What was last seen of the node.
	Status GPUNodeStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// GPUNodeList is a list of GPUNodes.
type GPUNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []GPUNode `json:"items"`
}

// GPUNodeStatus is what was last seen of a node.
type GPUNodeStatus struct {
	// When the node was last seen. An object without one, as written by hand, never goes stale.
	Heartbeat metav1.Time `json:"heartbeat,omitzero"`
	// The longest that the agent means to leave between two writes. The list of pods is believed for twice that.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	HeartbeatEvery metav1.Duration `json:"heartbeatEvery,omitzero"`
	// The kernel's boot id. An agent takes over nothing from another boot.
	// +kubebuilder:validation:MaxLength=128
	BootID string `json:"bootID,omitempty"`
	// The version of the GPU driver.
	// +kubebuilder:validation:MaxLength=128
	Driver string `json:"driver,omitempty"`
	// The multi-node NVLink domain, as the label nvidia.com/gpu.clique names it.
	// +kubebuilder:validation:MaxLength=253
	Clique string `json:"clique,omitempty"`
	// The physical GPUs, each with its row of the link matrix. A row that is left out is unknown.
	// +kubebuilder:validation:MaxItems=64
	GPUs []GPU `json:"gpus,omitempty"`
	// The InfiniBand and RoCE adapters.
	// +kubebuilder:validation:MaxItems=256
	NICs []NIC `json:"nics,omitempty"`
	// Each pod that holds any of the GPUs, and what it does with them.
	// +kubebuilder:validation:MaxItems=1024
	Pods []PodActivity `json:"pods,omitempty"`
	// What the agent cannot see, and why.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=1024
	Unknown []string `json:"unknown,omitempty"`
	// The sources that the agent cannot reach, for programs.
	// +kubebuilder:validation:MaxItems=64
	Lacks []Lack `json:"lacks,omitempty"`
}

// Lack is one cause for which a source cannot be reached.
type Lack struct {
	// The source.
	// +required
	Source Source `json:"source"`
	// The cause, which is also a sentence under unknown.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}

// Source is something on a node that the agent reads.
// +kubebuilder:validation:MaxLength=63
type Source string

// The sources.
const (
	// SourceNVML is NVIDIA's library, and SourceDriver the kernel module that it asks.
	SourceNVML   Source = "NVML"
	SourceDriver Source = "Driver"
	// SourceKubelet says which pods hold the GPUs.
	SourceKubelet Source = "Kubelet"
	// SourcePressure is the kernel's pressure stall information, which says what those pods wait for.
	SourcePressure Source = "Pressure"
)

// GPU is one physical GPU, and its row of the link matrix. A list that is left out is unknown.
type GPU struct {
	// The GPU's number in nvidia-smi.
	// +required
	// +kubebuilder:validation:Minimum=0
	Index int `json:"index"`
	// The identifier that the driver gives it.
	// +kubebuilder:validation:MaxLength=128
	UUID string `json:"uuid,omitempty"`
	// The model's name.
	// +kubebuilder:validation:MaxLength=128
	Product string `json:"product,omitempty"`
	// The PCI address, such as 0000:3b:00.0.
	// +kubebuilder:validation:MaxLength=32
	BusID string `json:"busID,omitempty"`
	// The GPU's memory, as a quantity such as 80Gi.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^[0-9]+([.][0-9]+)?([kMGTP]|[KMGTP]i|e[0-9]{1,2})?$`
	Memory *resource.Quantity `json:"memory,omitempty"`
	// The NUMA node of the nearest CPUs. It is left out where unknown.
	// +kubebuilder:validation:Minimum=0
	NUMANode *int `json:"numaNode,omitempty"`
	// The slices that have been cut from the GPU.
	// +kubebuilder:validation:MaxItems=64
	MIG []MIGInstance `json:"mig,omitempty"`
	// The number in /dev/nvidia0. NVIDIA's DRA driver names the device by it.
	// +kubebuilder:validation:Minimum=0
	Minor *int `json:"minor,omitempty"`

	// The number of NVLinks to each of the node's GPUs, in their order, directly or through a switch.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Minimum=0
	// +kubebuilder:validation:items:Maximum=255
	NVLinks []int `json:"nvlinks,omitempty"`
	// The path over PCIe to each of the node's GPUs, in their order, as nvidia-smi topo -m writes it.
	// X is the GPU itself. An empty entry is unknown, and counts as SYS.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Enum=X;PIX;PXB;PHB;NODE;SYS;""
	PCIe []Distance `json:"pcie,omitempty"`
	// The path over PCIe to each of the node's NICs, in their order.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:Enum=PIX;PXB;PHB;NODE;SYS;""
	NICs []Distance `json:"nics,omitempty"`

	// How far the device can be trusted.
	Health Health `json:"health,omitzero"`
	// Who has the GPU, and whether they work it.
	Use Use `json:"use,omitzero"`
}

// MIGInstance is a slice that has been cut from a GPU.
type MIGInstance struct {
	// +required
	// +kubebuilder:validation:MaxLength=128
	UUID string `json:"uuid"`
	// A name such as 3g.40gb.
	// +kubebuilder:validation:MaxLength=64
	Profile string `json:"profile,omitempty"`
}

// Distance is a path over PCIe, as nvidia-smi topo -m writes it.
type Distance string

// The distances, nearest first.
const (
	Self        Distance = "X"
	OneBridge   Distance = "PIX"
	SomeBridges Distance = "PXB"
	HostBridge  Distance = "PHB"
	SameNUMA    Distance = "NODE"
	OtherNUMA   Distance = "SYS"
	// UnknownDistance counts as the furthest.
	UnknownDistance Distance = ""
)

// NIC is an InfiniBand or RoCE adapter.
type NIC struct {
	// The device's name, such as mlx5_0.
	// +required
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`
	// The PCI address, such as 0000:3b:00.0.
	// +kubebuilder:validation:MaxLength=32
	BusID string `json:"busID,omitempty"`
	// The NUMA node of the nearest CPUs. It is left out where unknown.
	// +kubebuilder:validation:Minimum=0
	NUMANode *int `json:"numaNode,omitempty"`
	// How far the device can be trusted.
	Health Health `json:"health,omitzero"`
}

// Health is unknown where State is empty.
type Health struct {
	// It is left out where unknown.
	State HealthState `json:"state,omitempty"`
	// Why the device is not healthy.
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason,omitempty"`
	// When the device ceased to be healthy.
	Since metav1.Time `json:"since,omitzero"`
	// Set for a failed GPU whose running work is unharmed. That work gets its checkpoint notice before it is evicted.
	Contained bool `json:"contained,omitempty"`
}

// HealthState says how far a device can be trusted.
// +kubebuilder:validation:Enum=Healthy;Degraded;Failed
type HealthState string

// The states of health.
const (
	Healthy  HealthState = "Healthy"
	Degraded HealthState = "Degraded"
	Failed   HealthState = "Failed"
)

// Use says who has a GPU, and whether they work it.
type Use struct {
	// The pods that hold it or a part of it, as namespace/name.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=317
	Pods []string `json:"pods,omitempty"`
	// Set while the GPU is known to do nothing.
	IdleSince metav1.Time `json:"idleSince,omitzero"`
}

// PodActivity says what one pod does with its GPUs.
type PodActivity struct {
	// +required
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// It is left out until the agent has it from the API server.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	UID types.UID `json:"uid,omitempty"`
	// It is left out where unknown.
	Activity Activity `json:"activity,omitempty"`
	// An Idle or Starved pod has been so without a break from then until the heartbeat.
	Since metav1.Time `json:"since,omitzero"`
	// What a Starved pod's processes wait for.
	StarvedOf Input `json:"starvedOf,omitempty"`
	// The mean over the pod's GPUs and over the time between two heartbeats, in percent.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Utilization *int `json:"utilization,omitempty"`
}

// Activity is what a pod's GPUs do.
// +kubebuilder:validation:Enum=Busy;Idle;Starved
type Activity string

const (
	// Busy is a pod that has lately worked any of its GPUs, or shares one with a pod that has.
	Busy Activity = "Busy"
	// Idle is a pod whose GPUs all do nothing, and which is short of nothing.
	Idle Activity = "Idle"
	// Starved is a pod whose GPUs do little while its processes wait for an Input.
	Starved Activity = "Starved"
)

// Input is a resource on which the kernel reports pressure.
// +kubebuilder:validation:Enum=CPU;Memory;IO
type Input string

// The inputs.
const (
	CPU    Input = "CPU"
	Memory Input = "Memory"
	IO     Input = "IO"
)
