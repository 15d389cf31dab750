package dra

import (
	"math"
	"slices"
	"strings"
	"testing"

	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func TestRememberedAnswersAreThoseOfEvaluatingEachDevice(t *testing.T) {
	c := NewCatalog(Features{Features: structured.Features{PartitionableDevices: true, ConsumableCapacity: true}}, currency.Rates{}, &effort.Meter{})
	for _, m := range []hardware.Machine{
		{Node: "a", Model: hardware.H100, Mode: hardware.DynamicMIG}, {Node: "b", Model: hardware.H200, Mode: hardware.Shared}, {Node: "c", Model: hardware.GB200, Mode: hardware.MIG},
	} {
		for _, slice := range m.Slices() {
			c.SetSlice(slice.Name, slice)
		}
	}
	var devices []*device
	for _, node := range c.Update() {
		devices = append(devices, c.Inventory(node).devices...)
	}
	spell := strings.NewReplacer("$", "device.attributes['gpu.nvidia.com']", "#", "device.capacity['gpu.nvidia.com']")
	for expression, remembered := range map[string]bool{
		"device.driver == 'gpu.nvidia.com' && $.type == 'mig'":                          true,
		"device.allowMultipleAllocations":                                               true,
		"has($.profile) && $['profile'].startsWith('1g')":                               true,
		"has(#.memory) && #.memory.isLessThan(quantity('40Gi'))":                        true,
		"has(device.attributes['resource.kubernetes.io'].numaNode) && has($.uuid)":      true,
		"$.?profile.orValue('') == ''":                                                  false,
		"'profile' in $":                                                                false,
		"$.exists(name, name == 'parentUUID')":                                          false,
		"cel.bind(d, device, has(d.attributes['gpu.nvidia.com'].profile))":              false,
		"cel.bind(name, 'type', device.driver == 'gpu.nvidia.com' && $[name] == 'gpu')": false,
	} {
		ample := &budget{allowance: math.MaxInt64}
		quick, slow := c.selector(spell.Replace(expression), ample), c.selector(spell.Replace(expression), ample)
		slow.answers = nil
		got, err := quick.among(devices)
		want, _ := slow.among(devices)
		if err != nil || !slices.Equal(got, want) || len(want) == 0 || len(want) == len(devices) {
			t.Errorf("%s selects %d of %d devices, want %d (%v)", expression, len(got), len(devices), len(want), err)
		}
		if remembered != (quick.answers != nil) {
			t.Errorf("%s: answers are remembered: %v", expression, !remembered)
		}
	}
}
