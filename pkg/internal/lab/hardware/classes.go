package hardware

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The names of the device classes.
const (
	GPUClass     = "gpu.nvidia.com"
	MIGClass     = "mig.nvidia.com"
	ChannelClass = "compute-domain-default-channel.nvidia.com"
)

// Classes returns the device classes of NVIDIA's DRA drivers that workloads name.
func Classes() []*resourceapi.DeviceClass {
	gpu := class(GPUClass, ofType(GPUDriver, "gpu"))
	gpu.Spec.ExtendedResourceName = new(vendor + "gpu")
	return []*resourceapi.DeviceClass{
		gpu,
		class(MIGClass, ofType(GPUDriver, "mig")),
		class(ChannelClass, fmt.Sprintf("%s && device.attributes['%s'].id == 0", ofType(ComputeDomainDriver, "channel"), ComputeDomainDriver)),
	}
}

func ofType(driver, kind string) string {
	return fmt.Sprintf("device.driver == '%[1]s' && device.attributes['%[1]s'].type == '%[2]s'", driver, kind)
}

func class(name, expression string) *resourceapi.DeviceClass {
	return &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}},
	}
}
