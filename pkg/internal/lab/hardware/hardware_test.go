package hardware

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/kubernetes/pkg/apis/resource"
	resourcev1 "k8s.io/kubernetes/pkg/apis/resource/v1"
	"k8s.io/kubernetes/pkg/apis/resource/validation"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// machines returns one of each model in each mode of DRA that it has.
func machines(gpus int) []Machine {
	var all []Machine
	for _, model := range append(Models(), Plain("T4")) {
		for _, mode := range []Mode{Whole, Shared, MIG, DynamicMIG} {
			if model.HasMIG() || mode == Whole || mode == Shared {
				all = append(all, Machine{Node: strings.ToLower(dashed(model.Product)) + "-" + string(mode), Model: model, GPUs: gpus, Mode: mode})
			}
		}
	}
	return all
}

func devicesOf(m Machine) []resourceapi.Device {
	var devices []resourceapi.Device
	for _, slice := range m.Slices() {
		if slice.Spec.Driver == GPUDriver {
			devices = append(devices, slice.Spec.Devices...)
		}
	}
	return devices
}

func TestLookup(t *testing.T) {
	for product, want := range map[string]string{
		"h100": "H100", "NVIDIA H100 80GB HBM3": "H100", "nvidia-h100-80gb-hbm3": "H100", "NVIDIA A100 SXM4 80GB": "A100",
		"GB200": "GB200", "NVIDIA-B200": "B200", "T4": "", "NVIDIA H100 PCIe": "", "": "",
	} {
		if model, found := Lookup(product); model.Name != want || found != (want != "") {
			t.Errorf("Lookup(%q) = %q, %v; want %q", product, model.Name, found, want)
		}
	}
}

func TestSlicesAreValid(t *testing.T) {
	large := []Machine{{Node: "many", Model: H100, GPUs: 33, Mode: MIG}, {Node: "counters", Model: H100, GPUs: 9, Mode: DynamicMIG}}
	for _, m := range append(machines(0), large...) {
		for _, slice := range m.Slices() {
			var internal resource.ResourceSlice
			if err := resourcev1.Convert_v1_ResourceSlice_To_resource_ResourceSlice(slice, &internal, nil); err != nil {
				t.Fatal(err)
			}
			if errs := validation.ValidateResourceSlice(&internal); len(errs) > 0 {
				t.Errorf("%s: %v", slice.Name, errs)
			}
		}
	}
	for _, class := range Classes() {
		var internal resource.DeviceClass
		if err := resourcev1.Convert_v1_DeviceClass_To_resource_DeviceClass(class, &internal, nil); err != nil {
			t.Fatal(err)
		}
		if errs := validation.ValidateDeviceClass(&internal); len(errs) > 0 {
			t.Errorf("%s: %v", class.Name, errs)
		}
	}
}

func TestDeviceNames(t *testing.T) {
	for _, tc := range []struct {
		machine Machine
		count   int
		first   []string
	}{
		{Machine{Model: H100, Mode: Plugin}, 0, nil},
		{Machine{Model: GB200, Mode: Whole}, 4, []string{"gpu-0", "gpu-1"}},
		{Machine{Model: H200, Mode: MIG}, 32, []string{"gpu-0-mig-1g18gb-19-2", "gpu-0-mig-1g18gb-19-3", "gpu-0-mig-2g35gb-14-0", "gpu-0-mig-3g71gb-9-4"}},
		{Machine{Model: H100, Mode: DynamicMIG, GPUs: 1}, 26, []string{"gpu-0", "gpu-0-mig-1g10gb-19-0"}},
		{Machine{Model: A100, Mode: DynamicMIG, GPUs: 1}, 25, []string{"gpu-0-mig-1g10gb-19-0"}},
	} {
		var names []string
		for _, device := range devicesOf(tc.machine) {
			names = append(names, device.Name)
		}
		if len(names) != tc.count || !slices.Equal(names[:len(tc.first)], tc.first) {
			t.Errorf("%s as %s has %q; want %d, starting with %q", tc.machine.Model.Name, tc.machine.Mode, names, tc.count, tc.first)
		}
	}
}

func TestGPUNodeAgreesWithSlices(t *testing.T) {
	uuids := map[string]bool{}
	for _, m := range machines(10) {
		node := m.GPUNode()
		if (node != nil) != m.Model.Known() {
			t.Fatalf("%s has GPUNode %v", m.Node, node)
		}
		if node == nil {
			continue
		}
		uuidAt := map[string]string{}
		for _, gpu := range node.Status.GPUs {
			if uuids[gpu.UUID] || uuidAt[gpu.BusID] != "" {
				t.Errorf("%s repeats %s or %s", m.Node, gpu.UUID, gpu.BusID)
			}
			uuids[gpu.UUID], uuidAt[gpu.BusID] = true, gpu.UUID
		}
		for _, device := range devicesOf(m) {
			uuid, partition := device.Attributes["parentUUID"]
			if !partition {
				uuid = device.Attributes["uuid"]
			}
			if want := uuidAt[*device.Attributes["resource.kubernetes.io/pciBusID"].StringValue]; *uuid.StringValue != want {
				t.Errorf("%s: %s is on %s, but its bus id is that of %q", m.Node, device.Name, *uuid.StringValue, want)
			}
		}
	}
}

func TestLinks(t *testing.T) {
	row := func(gpu v1alpha1.GPU) string { return fmt.Sprint(gpu.NVLinks, gpu.PCIe, gpu.NICs) }
	for name, want := range map[string]string{
		"H100":  "[18 0 18 18 18 18 18 18] [NODE X NODE NODE SYS SYS SYS SYS] [NODE PIX NODE NODE SYS SYS SYS SYS]",
		"A100":  "[12 0 12 12 12 12 12 12] [PXB X NODE NODE SYS SYS SYS SYS] [PXB PXB NODE NODE SYS SYS SYS SYS]",
		"GB200": "[18 0 18 18] [NODE X SYS SYS] [NODE NODE SYS SYS]",
		"A6000": "[4 0 0 0 0 0 0 0] [NODE X NODE NODE SYS SYS SYS SYS] []",
		"L40S":  "[0 0 0 0 0 0 0 0] [PIX X NODE NODE SYS SYS SYS SYS] [PIX SYS]",
	} {
		model, _ := Lookup(name)
		if diff := cmp.Diff(want, row(Machine{Model: model}.GPUNode().Status.GPUs[1])); diff != "" {
			t.Errorf("GPU 1 of %s (-want +got):\n%s", name, diff)
		}
	}
}

// Placement alone decides which instances fit together, apart from the media engines, which only one may have.
func TestCountersAllowEveryLayout(t *testing.T) {
	for _, model := range Models() {
		var extend func(layout []instance, free int)
		extend = func(layout []instance, free int) {
			for name, total := range model.largestInstance().counters() {
				for _, in := range layout {
					total.Value.Sub(in.counters()[name].Value)
				}
				if total.Value.Sign() < 0 {
					t.Fatalf("%s: %v overdraws %s", model.Name, layout, name)
				}
			}
			for _, in := range model.instances() {
				if in.start >= free && in.id != withMedia.id {
					extend(append(slices.Clip(layout), in), in.start+in.size)
				}
			}
		}
		if model.HasMIG() {
			extend(nil, 0)
		}
	}
}
