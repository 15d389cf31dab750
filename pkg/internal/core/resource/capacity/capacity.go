// Package capacity does arithmetic on what nodes offer and pods request.
package capacity

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// Resources holds CPU in thousandths of a core, and everything else in its base unit.
type Resources map[corev1.ResourceName]int64

// Shape is equal for equal Resources, and can key a map.
type Shape string

// ceiling keeps sums over the largest gang or cluster from overflowing, whatever a pod asks for.
const ceiling = 1 << 48

// FromList converts quantities, and leaves out those that are zero.
func FromList(list corev1.ResourceList) Resources {
	r := make(Resources, len(list)+1)
	for name, amount := range list {
		var scale resource.Scale
		if name == corev1.ResourceCPU {
			scale = resource.Milli
		}
		if amount.Sign() > 0 {
			r[name] = quantity.Clamp(amount, scale, ceiling)
		}
	}
	return r
}

// Add adds other to r that many times. A negative count subtracts.
func (r Resources) Add(other Resources, times int) {
	for name, amount := range other {
		r[name] += amount * int64(times)
	}
}

// Copies returns how many times the request fits in r.
func (r Resources) Copies(request Resources) int {
	copies := int64(math.MaxInt16)
	for name, amount := range request {
		copies = min(copies, r[name]/amount)
	}
	return int(max(copies, 0))
}

// GPUs counts whole GPUs of every vendor.
func (r Resources) GPUs() int {
	var gpus int64
	for name, amount := range r {
		if IsGPU(name) {
			gpus += max(amount, 0)
		}
	}
	return int(gpus)
}

// Names lists the resources in the order in which a user thinks of them: GPUs first, pod slots last.
func (r Resources) Names() []corev1.ResourceName {
	place := func(name corev1.ResourceName) int {
		switch {
		case IsGPU(name):
			return 0
		case strings.Contains(string(name), "/"):
			return 1
		case name != corev1.ResourcePods:
			return 2
		}
		return 3
	}
	names := slices.Sorted(maps.Keys(r))
	slices.SortStableFunc(names, func(a, b corev1.ResourceName) int { return place(a) - place(b) })
	return names
}

// Shape returns the key of r.
func (r Resources) Shape() Shape {
	var key []byte
	for _, name := range slices.Sorted(maps.Keys(r)) {
		key = append(append(key, name...), '=')
		key = append(strconv.AppendInt(key, r[name], 10), ' ')
	}
	return Shape(key)
}

// IsGPU reports whether one unit of the resource is one accelerator.
func IsGPU(name corev1.ResourceName) bool {
	// Ascend's other names, such as Ascend910-2c and Ascend910B3-memory, are of parts.
	if model, found := strings.CutPrefix(string(name), "huawei.com/Ascend"); found {
		return model == "910B4-1" || !strings.Contains(model, "-")
	}
	return strings.HasSuffix(string(name), "/gpu") || name == "habana.ai/gaudi" || name == "mthreads.com/vgpu"
}

// Quantity writes an amount as a manifest would.
func Quantity(name corev1.ResourceName, amount int64) string {
	switch {
	case name == corev1.ResourceCPU:
		return strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64)
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return strconv.FormatInt(amount, 10)
}

// Describe writes an amount with its unit, such as "32 GPUs" or "64Gi of memory".
func Describe(name corev1.ResourceName, amount int64) string {
	text := Quantity(name, amount)
	var unit string
	switch {
	case IsGPU(name):
		unit = "GPU"
	case name == corev1.ResourceCPU:
		unit = "CPU"
	case name == corev1.ResourcePods:
		unit = "pod slot"
	default:
		return fmt.Sprintf("%s of %s", text, name)
	}
	if text != "1" {
		unit += "s"
	}
	return text + " " + unit
}
