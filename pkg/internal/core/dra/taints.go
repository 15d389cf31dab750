package dra

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Tainted is Products for the GPUs that only a claim with a toleration can have any part of.
func (in *Inventory) Tainted() map[currency.Product]currency.Milli {
	if in == nil {
		return nil
	}
	keepsOff := func(t resourceapi.DeviceTaint) bool {
		return t.Effect == resourceapi.DeviceTaintEffectNoSchedule || t.Effect == resourceapi.DeviceTaintEffectNoExecute
	}
	open := func(d *device) bool { return !slices.ContainsFunc(d.Taints, keepsOff) }
	products := map[currency.Product]currency.Milli{}
	for _, gpu := range in.gpus {
		if gpu.worth > 0 && !slices.ContainsFunc(gpu.devices, open) {
			products[gpu.devices[0].product] += gpu.worth
		}
	}
	return products
}
