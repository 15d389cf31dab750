package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fvbommel/sortorder"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

type nic struct {
	telemetry.NIC
	pci function
}

// adapters is one look at the node's NICs.
type adapters struct {
	nics []nic
	err  error
}

func (s sysfs) infiniband(names ...string) string {
	return filepath.Join(string(s), "class/infiniband", filepath.Join(names...))
}

// adapters reads only the state of the ports, unless one has changed or a survey is due. Each attribute may cost a
// command to the adapter's firmware.
func (s sysfs) adapters(last adapters, survey bool) adapters {
	if !survey && !slices.ContainsFunc(last.nics, s.changed) {
		return last
	}
	names, err := list(s.infiniband())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return adapters{last.nics, fmt.Errorf("cannot list the NICs: %w", err)}
	}
	var found adapters
	for _, name := range names {
		// Virtual functions come and go with pods, and share the ports of an adapter that is listed.
		if _, err := os.Lstat(s.infiniband(name, "device/physfn")); err == nil {
			continue
		}
		var n nic
		n.Name, n.Ports = name, s.ports(name)
		if len(n.Ports) == 0 {
			continue
		}
		// An adapter in software is on no bus.
		n.pci, _ = resolve(s.infiniband(name, "device"))
		if len(n.pci.path) > 0 {
			n.BusID, n.NUMANode = n.pci.path[len(n.pci.path)-1], n.pci.numa
		}
		found.nics = append(found.nics, n)
	}
	return found
}

func (s sysfs) changed(n nic) bool {
	return slices.ContainsFunc(n.Ports, func(p telemetry.Port) bool {
		return p.Active != active(s.infiniband(n.Name, "ports", strconv.Itoa(p.Number)))
	})
}

func (s sysfs) ports(name string) (ports []telemetry.Port) {
	numbers, _ := list(s.infiniband(name, "ports"))
	for _, text := range numbers {
		dir := s.infiniband(name, "ports", text)
		number, err := strconv.Atoi(text)
		layer := attribute(dir, "link_layer")
		if err != nil || layer != "InfiniBand" && layer != "Ethernet" {
			continue
		}
		rate, _, _ := strings.Cut(attribute(dir, "rate"), " Gb/sec")
		gigabits, _ := strconv.ParseFloat(rate, 64)
		ports = append(ports, telemetry.Port{
			Number: number, LinkLayer: layer, Active: active(dir), BitsPerSecond: uint64(gigabits * 1e9),
			Detached: layer == "Ethernet" && !s.hasInterfaceUp(name),
			Downs:    counter(dir, "link_downed"),
			Errors:   sum(counter(dir, "symbol_error"), counter(dir, "port_rcv_errors")),
		})
	}
	return ports
}

// hasInterfaceUp reports whether an adapter has a network interface that is switched on, with or without a carrier.
// The node's sysfs lists only those of the node's own network namespace.
func (s sysfs) hasInterfaceUp(name string) bool {
	const switchedOn = 0x1 // IFF_UP
	interfaces, _ := list(s.infiniband(name, "device/net"))
	return slices.ContainsFunc(interfaces, func(interfaceName string) bool {
		flags, _ := strconv.ParseUint(attribute(s.infiniband(name, "device/net", interfaceName), "flags"), 0, 64)
		return flags&switchedOn != 0
	})
}

func active(port string) bool { return attribute(port, "state") == "4: ACTIVE" }

func counter(port, name string) *uint64 {
	if count, err := strconv.ParseUint(attribute(port, filepath.Join("counters", name)), 10, 64); err == nil {
		return &count
	}
	return nil
}

// list puts mlx5_2 before mlx5_10.
func list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	slices.SortFunc(names, sortorder.NaturalCompare)
	return names, err
}
