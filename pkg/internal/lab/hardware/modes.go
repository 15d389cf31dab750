package hardware

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Mode is how a machine offers its GPUs.
type Mode string

// The modes of the device plugin, which publishes no slices.
const (
	Plugin Mode = "plugin"
	// TimeSliced offers each GPU several times over, renamed nvidia.com/gpu.shared so that pods that need a whole one keep off.
	TimeSliced Mode = "time-sliced"
	// PluginMIG has the layout of MIG, under the strategy that NVIDIA calls mixed.
	PluginMIG Mode = "plugin-mig"
)

// The modes of the DRA driver.
const (
	Whole Mode = "dra"
	// Shared lets claims share a GPU, each consuming some of its memory.
	Shared Mode = "shared"
	// MIG has every GPU cut beforehand into a 3g, a 2g and two 1g instances.
	MIG Mode = "mig"
	// DynamicMIG offers every instance that could be cut, as partitionable devices.
	DynamicMIG Mode = "dynamic-mig"
)

// ParseMode reads Plugin or a mode of the DRA driver, in any case. The error continues a sentence about the text.
func ParseMode(text string) (Mode, error) {
	if mode := Mode(strings.ToLower(dashed(text))); mode == Plugin || mode.DRA() {
		return mode, nil
	}
	return "", errors.New("is not plugin, dra, shared, mig or dynamic-mig")
}

// DRA says whether the GPUs are handed out through claims.
func (m Mode) DRA() bool { return slices.Contains([]Mode{Whole, Shared, MIG, DynamicMIG}, m) }

// Check refuses a mode that the model cannot be in. The error continues a sentence about the mode.
func (m Model) Check(mode Mode) error {
	if m.HasMIG() || mode != MIG && mode != DynamicMIG && mode != PluginMIG {
		return nil
	}
	var able []string
	for _, model := range Models() {
		if model.HasMIG() {
			able = append(able, model.Name)
		}
	}
	return fmt.Errorf("needs a product with MIG (%s), not %.80q", strings.Join(able, ", "), m.Product)
}
