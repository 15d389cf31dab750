package hardware

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// Machine is one node. A Mode with MIG needs a Model that has it.
type Machine struct {
	Node  string
	Model Model
	// GPUs is the model's where it is 0.
	GPUs int
	Mode Mode
	// Clique names the multi-node NVLink domain, if there is one.
	Clique string
}

func (m Machine) count() int { return cmp.Or(m.GPUs, m.Model.GPUs) }

// OffersWholeGPUs is false where only MIG instances are to be had. Ampere leaves MIG mode only by a reset, so there the
// driver does not offer the full GPU beside its partitions.
func (m Machine) OffersWholeGPUs() bool {
	return m.Mode != MIG && m.Mode != PluginMIG && (m.Mode != DynamicMIG || m.Model.architecture != ampere)
}

func (m Machine) gpuUUID(gpu int) string { return "GPU-" + m.uuid(gpuName(gpu)) }

func (m Machine) uuid(device string) string {
	sum := sha256.Sum256([]byte(m.Node + "/" + device))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
