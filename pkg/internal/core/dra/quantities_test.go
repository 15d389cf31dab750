package dra

import (
	"fmt"
	"math"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func TestASelectorStopsAtAQuantityThatWouldTakeHours(t *testing.T) {
	c := NewCatalog(Features{}, currency.Rates{}, &effort.Meter{})
	for _, slice := range (hardware.Machine{Node: "a", Model: hardware.H100, Mode: hardware.Whole}).Slices() {
		c.SetSlice(slice.Name, slice)
	}
	devices := c.Inventory(c.Update()[0]).devices
	const memory = "device.capacity['gpu.nvidia.com'].memory"
	for expression, want := range map[string]string{
		memory + ".isLessThan(quantity('1e999999999'))":               `0 is refused: the quantity "1e999999999" has a power of ten`,
		memory + ".isLessThan(quantity('1e' + '-999999999')) || true": "0 is refused: the quantity",
		"isQuantity('1e-999999999')":                                  "0 is refused: the quantity",
		memory + ".isLessThan(quantity('1e12')) && !isQuantity('x')":  "8 <nil>",
		memory + ".isLessThan(quantity(string(40) + 'Gi'))":           "0 <nil>",
	} {
		matches, err := c.selector(expression, &budget{allowance: math.MaxInt64}).among(devices)
		got := fmt.Sprint(len(matches), " ", err)
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %s, want %s", expression, got, want)
		}
	}
}

func TestAnAnnotationWithSuchAQuantityIsIgnored(t *testing.T) {
	var claim resourceapi.ResourceClaim
	claim.Annotations = map[string]string{
		corev1.LastAppliedConfigAnnotation: `{"spec": {"devices": {"requests": [{"exactly": {"capacity": {"requests": {"memory": "1e-999999999"}}}}]}}}`,
	}
	spec := NewCatalog(Features{}, currency.Rates{}, &effort.Meter{}).ReadSpec(&claim)
	if spec.fault != nil {
		t.Error(spec.fault)
	}
}
