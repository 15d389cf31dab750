package nvmlstub

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// function is a PCI function, by its directory under sysfs.
type function struct {
	dir  string
	numa int
}

func (f function) id() string { return filepath.Base(f.dir) }

func (f function) nvmlID() string { return "0000" + strings.ToUpper(f.id()) }

// bus numbers a machine's devices and the bridges above them. Each NUMA node has a PCI domain.
type bus struct {
	gpus, nics []function
	nvswitch   function
	bridges    map[string]string
	numbered   int
}

func enumerate(m *Machine) *bus {
	b := &bus{bridges: map[string]string{}}
	for _, gpu := range m.GPUs {
		b.gpus = append(b.gpus, b.plug(gpu.Slot))
	}
	for _, nic := range m.NICs {
		b.nics = append(b.nics, b.plug(nic.Slot))
	}
	b.nvswitch = b.plug(Slot{})
	return b
}

// plug puts a port above every switch and device: a root port of the host bridge, or a downstream port of a switch.
func (b *bus) plug(slot Slot) function {
	next := func() string {
		b.numbered++
		return fmt.Sprintf("%04x:%02x", max(slot.NUMA, 0), b.numbered)
	}
	portAndDevice := func() string { return filepath.Join(next()+":01.0", next()+":00.0") }
	dir := "devices"
	descend := func(key string, name func() string) {
		key = dir + key
		if b.bridges[key] == "" {
			b.bridges[key] = name()
		}
		dir = filepath.Join(dir, b.bridges[key])
	}
	descend(fmt.Sprint("#", slot.NUMA, slot.HostBridge), func() string { return "pci" + next() })
	for _, number := range slot.Switches {
		descend(fmt.Sprint("#", number), portAndDevice)
	}
	return function{filepath.Join(dir, portAndDevice()), slot.NUMA}
}

// writeSysfs may run while the tree is read, so it replaces each file in one step.
func (s *Stub) writeSysfs(b *bus) {
	s.writeFunction(b.nvswitch, "0x068000")
	for i, gpu := range b.gpus {
		s.writeFunction(gpu, "0x030200")
		if s.machine.GPUs[i].VFIO {
			s.link(filepath.Join("bus/pci/drivers/vfio-pci", gpu.id()), gpu.dir)
		}
	}
	for i, nic := range s.machine.NICs {
		s.writeFunction(b.nics[i], "0x020700")
		dir := filepath.Join(b.nics[i].dir, "infiniband", nic.Name)
		s.link(filepath.Join(dir, "device"), b.nics[i].dir)
		for p, port := range nic.Ports {
			layer, state := "InfiniBand", "4: ACTIVE"
			if port.Ethernet {
				layer = "Ethernet"
				s.writeInterface(filepath.Join(b.nics[i].dir, "net", fmt.Sprint("eth", p)), port)
			}
			if port.Down {
				state = "1: DOWN"
			}
			for name, value := range map[string]any{
				"link_layer": layer, "state": state, "rate": fmt.Sprint(port.Gigabits, " Gb/sec (4X NDR)"),
				"counters/link_downed": port.Downs, "counters/symbol_error": port.SymbolErrors, "counters/port_rcv_errors": port.ReceiveErrors,
			} {
				s.write(filepath.Join(dir, "ports", fmt.Sprint(p+1), name), fmt.Sprint(value))
			}
		}
		s.link(filepath.Join("class/infiniband", nic.Name), dir)
	}
}

func (s *Stub) writeInterface(dir string, port Port) {
	flags := filepath.Join(dir, "flags")
	if port.InPod {
		delete(s.files, flags)
		s.check(os.RemoveAll(filepath.Join(s.Sysfs, dir)))
		return
	}
	s.write(flags, "0x1003")
}

func (s *Stub) writeFunction(f function, class string) {
	s.write(filepath.Join(f.dir, "class"), class)
	s.write(filepath.Join(f.dir, "numa_node"), fmt.Sprint(f.numa))
	s.link(filepath.Join("bus/pci/devices", f.id()), f.dir)
}

func (s *Stub) write(name, value string) {
	s.place(name, value, func(draft string) error { return os.WriteFile(draft, []byte(value+"\n"), 0o644) })
}

func (s *Stub) link(name, target string) {
	relative, err := filepath.Rel(filepath.Dir(name), target)
	s.check(err)
	s.place(name, target, func(draft string) error { return os.Symlink(relative, draft) })
}

func (s *Stub) place(name, content string, create func(draft string) error) {
	if s.files[name] == content {
		return
	}
	s.files[name] = content
	path, draft := filepath.Join(s.Sysfs, name), filepath.Join(s.dir, "draft")
	s.check(os.MkdirAll(filepath.Dir(path), 0o755))
	s.check(create(draft))
	s.check(os.Rename(draft, path))
}
