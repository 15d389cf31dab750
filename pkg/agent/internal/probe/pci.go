package probe

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// nvswitchClass is the PCI class "other bridge". No other such device ends an NVLink.
const nvswitchClass = "0x068000"

// sysfs is where that file system is mounted.
type sysfs string

// function is a device's place on the PCI bus. Its path is empty if that is unknown.
type function struct {
	// path has the host bridge, each port and switch below it, and the device.
	path []string
	numa *int
}

// busID is spelled as sysfs does, with a domain of four digits unless it needs more.
func busID(info nvml.PciInfo) string {
	text := make([]byte, len(info.BusId))
	for i, c := range info.BusId {
		text[i] = byte(c)
	}
	id := strings.ToLower(unix.ByteSliceToString(text))
	for strings.Index(id, ":") > 4 && id[0] == '0' {
		id = id[1:]
	}
	return id
}

func (s sysfs) device(busID string) string { return filepath.Join(string(s), "bus/pci/devices", busID) }

func (s sysfs) isNVSwitch(busID string) bool {
	return attribute(s.device(busID), "class") == nvswitchClass
}

func (s sysfs) function(busID string) (function, error) { return resolve(s.device(busID)) }

func resolve(link string) (f function, err error) {
	dir, err := filepath.EvalSymlinks(link)
	if err != nil {
		return f, err
	}
	// The host bridge, such as pci0000:00, may itself hang off a platform device or a hypervisor's bus.
	for _, name := range slices.Backward(strings.Split(dir, "/")) {
		f.path = slices.Insert(f.path, 0, name)
		if strings.HasPrefix(name, "pci") && strings.Contains(name, ":") {
			if node, err := strconv.Atoi(attribute(dir, "numa_node")); err == nil && node >= 0 {
				f.numa = &node
			}
			return f, nil
		}
	}
	return function{}, nil
}

// attribute is empty if it cannot be read.
func attribute(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

func (f function) distance(to function) v1alpha1.Distance {
	shared := 0
	for shared < min(len(f.path), len(to.path)) && f.path[shared] == to.path[shared] {
		shared++
	}
	switch {
	case len(f.path) == 0 || len(to.path) == 0:
		return v1alpha1.UnknownDistance
	case shared == 0 && f.numa != nil && to.numa != nil && *f.numa == *to.numa:
		return v1alpha1.SameNUMA
	case shared == 0:
		return v1alpha1.OtherNUMA
	case shared == 1:
		return v1alpha1.HostBridge
	case max(len(f.path), len(to.path))-shared <= 2:
		// Below the one switch there is only its downstream port, and the device.
		return v1alpha1.OneBridge
	}
	return v1alpha1.SomeBridges
}

// passedThrough returns the bus ids of the devices that are bound to vfio-pci, or to one of its variants.
func (s sysfs) passedThrough() (ids []string) {
	paths, _ := filepath.Glob(filepath.Join(string(s), "bus/pci/drivers/*vfio*/*:*"))
	for _, path := range paths {
		ids = append(ids, filepath.Base(path))
	}
	return ids
}
