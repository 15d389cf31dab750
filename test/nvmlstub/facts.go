package nvmlstub

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// facts is a machine as c/nvml.c looks it up. The numbers in keys and values are those of nvml.h.
type facts map[string]string

// whole stands for the slot in the keys of a GPU itself.
const whole = -1

// scope writes the facts of one device.
type scope struct {
	facts  facts
	prefix string
}

func (f facts) of(gpu, slot int) scope { return scope{f, fmt.Sprintf("%d.%d.", gpu, slot)} }

func (s scope) set(value any, key string, args ...any) {
	s.facts[s.prefix+fmt.Sprintf(key, args...)] = fmt.Sprint(value)
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// work adds to the device's history of utilization, which starts as if it had always been so.
func (s scope) work(percent int, before facts) {
	history := strings.Fields(before[s.prefix+"work"])
	switch level := fmt.Sprint(percent); {
	case len(history) == 0:
		history = []string{"0", level}
	case history[1] != level:
		history = append([]string{fmt.Sprint(time.Now().UnixMicro()), level}, history...)
	}
	s.set(strings.Join(history, " "), "work")
}

func (s scope) media(m Media) {
	s.set(m.Encoder, "encoder")
	s.set(m.Decoder, "decoder")
	s.set(m.JPEG, "jpeg")
	s.set(m.OpticalFlow, "flow")
}

func (m *Machine) facts(bus *bus, before facts) facts {
	f := facts{}
	top, count := scope{facts: f}, 0
	for i := range m.GPUs {
		if !m.GPUs[i].Gone {
			top.set(i, "index.%d", count)
			count++
		}
		m.GPUs[i].describe(f, i, before)
		m.wire(f.of(i, whole), i, bus)
	}
	top.set(count, "count")
	top.set(m.Driver, "driver")
	top.set(bit(m.NoDriver), "noDriver")
	top.set(bit(m.Mismatch), "mismatch")
	top.set(bit(m.Denied), "denied")
	top.set(m.Hang, "hang")
	return f
}

func (g *GPU) describe(f facts, position int, before facts) {
	s := f.of(position, whole)
	for key, value := range map[string]any{
		"uuid": g.UUID, "name": g.Product, "minor": position, "gpm": bit(g.GPM), "mig": bit(len(g.MIG) > 0),
		"memory": g.Memory, "used": g.MemoryUsed, "reserved": g.MemoryReserved,
		"power": g.Milliwatts, "energy": g.Millijoules, "temperature.0": g.Celsius, "clocks": g.ClockReasons,
		"ecc.0.0": g.CorrectedECC, "ecc.1.0": g.UncorrectedECC, "field.230.0": g.RecoveryAction,
		"rows": fmt.Sprint(g.Rows.Correctable, g.Rows.Uncorrectable, bit(g.Rows.Pending), bit(g.Rows.Failed)),
		"xids": len(g.Xids), "fault": g.Fault, "hang": g.Hang,
	} {
		s.set(value, "%s", key)
	}
	if g.Gone {
		s.set(Lost, "fault")
	}
	s.work(g.Utilization, before)
	s.media(g.Media)
	for i, xid := range g.Xids {
		s.set(xid, "xid.%d", i)
	}
	for function, ret := range g.Refuse {
		s.set(ret, "refuse.%s", function)
	}
	for slot, in := range g.MIG {
		if in.UUID == "" {
			continue
		}
		s := f.of(position, slot)
		s.set(in.UUID, "uuid")
		s.set(g.Product+" MIG "+in.Profile, "name")
		s.set(13-slot, "instance")
		s.set(in.ProfileID, "profileID")
		s.set(in.Placement, "placement")
		s.set(in.MemoryUsed, "used")
		s.work(in.Utilization, before)
		s.media(in.Media)
	}
}

func (m *Machine) wire(s scope, position int, bus *bus) {
	g := &m.GPUs[position]
	s.set(bus.gpus[position].nvmlID(), "busID")
	for i, other := range m.GPUs {
		s.set(m.ancestor(g.Slot, other.Slot), "ancestor.%d", i)
	}
	s.set(len(g.Links), "links")
	for i, link := range g.Links {
		kind, remote := 2, "FFFFFFFF:FF:FF.0"
		switch {
		case link.To == Switch:
			remote = bus.nvswitch.nvmlID()
		case link.To >= 0:
			kind, remote = 0, bus.gpus[link.To].nvmlID()
		}
		s.set(bit(!link.Down && !link.Asleep), "link.%d.up", i)
		if link.Asleep {
			s.set(2, "field.165.%d", i)
		}
		s.set(kind, "link.%d.type", i)
		s.set(remote, "link.%d.remote", i)
		switch g.LinkCounters {
		case ByField:
			s.set(link.Replays, "field.161.%d", i)
			s.set(link.Recoveries, "field.162.%d", i)
		case ByCall:
			s.set(link.Replays, "link.%d.counter.0", i)
			s.set(link.Recoveries, "link.%d.counter.1", i)
		case ByNVLink5Field:
			s.set(link.Recoveries, "field.215.%d", i)
		}
	}
	if m.Fabric != nil {
		s.set(3-bit(m.Fabric.Joining), "fabric.state")
		s.set(m.Fabric.Status, "fabric.status")
		s.set(m.Fabric.HealthMask, "fabric.health")
		s.set(m.Fabric.Clique, "fabric.clique")
		for i, b := range m.Fabric.Cluster {
			s.set(b, "fabric.cluster.%d", i)
		}
	}
}

// ancestor is an nvmlGpuTopologyLevel_t.
func (m *Machine) ancestor(a, b Slot) int {
	switch {
	case a.NUMA != b.NUMA, a.HostBridge != b.HostBridge && m.NoNodeLevel:
		return 50
	case a.HostBridge != b.HostBridge:
		return 40
	case len(a.Switches) == 0 || len(b.Switches) == 0 || a.Switches[0] != b.Switches[0]:
		return 30
	case !slices.Equal(a.Switches, b.Switches):
		return 20
	}
	return 10
}
