package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

func verdict(health v1alpha1.Health) string {
	if health.Contained {
		health.State += ", contained:"
	}
	return strings.TrimSpace(string(health.State) + " " + health.Reason)
}

// scene changes a device, lets at least one sample pass, and expects a verdict. One with neither change nor time restarts the agent.
type scene[D any] struct {
	change func(*D)
	passes time.Duration
	want   string
}

// play goes by what is stored, so each verdict must also have been written.
func play[D any](t *testing.T, stories map[string][]scene[D], device func(*rig) *D, health func(v1alpha1.GPUNodeStatus) v1alpha1.Health) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			for i, s := range story {
				if s.change != nil {
					s.change(device(r))
				} else if s.passes == 0 {
					r.restart()
				}
				r.pass(max(s.passes, DefaultTiming.Sample))
				expect(t, fmt.Sprint("scene ", i), verdict(health(r.stored())), s.want)
			}
		})
	}
}

func TestGPUHealth(t *testing.T) {
	type gpu = telemetry.GPU
	const (
		healthy, lost, reset = "Healthy", "Failed Xid 79: it has fallen off the bus", "Failed Xid 119: it needs a reset"
		linkDown             = "Degraded NVLink 2 is down"
		contained            = "Failed, contained: Xid 94: a contained memory error"
		drain                = "Failed, contained: the driver asks for a reset once its work has stopped"
	)
	xid := func(xids ...telemetry.Xid) func(*gpu) { return func(g *gpu) { g.Xids = xids } }
	fault := func(f telemetry.Fault) func(*gpu) { return func(g *gpu) { g.Fault = f } }
	recovery := func(r telemetry.Recovery) func(*gpu) { return func(g *gpu) { g.Recovery = r } }
	fabric := func(state telemetry.FabricState, fault string) func(*gpu) {
		return func(g *gpu) { g.Fabric = telemetry.Fabric{State: state, Fault: fault} }
	}
	recoveries := func(count uint64) func(*gpu) {
		return func(g *gpu) { g.Links = []telemetry.Link{{Index: 2, Up: true, Errors: &count, OnlyRecoveries: true}} }
	}
	energy := func(e telemetry.Millijoules) func(*gpu) { return func(g *gpu) { g.Energy = &e } }
	ecc := func(n uint64) func(*gpu) { return func(g *gpu) { g.UncorrectedECC = &n } }
	rows := func(rows telemetry.Rows) func(*gpu) { return func(g *gpu) { g.Rows = &rows } }
	throttle := func(t telemetry.Throttle) func(*gpu) { return func(g *gpu) { g.Throttling = []telemetry.Throttle{t} } }
	link := func(up bool, errors uint64) func(*gpu) {
		return func(g *gpu) { g.Links = []telemetry.Link{{Index: 2, Up: up, Errors: &errors}} }
	}
	play(t, map[string][]scene[gpu]{
		"application faults": {{xid(8, 13, 31, 43, 45, 63, 137, 154), 0, healthy}},
		"a timeout":          {{xid(109), 0, "Degraded Xid 109: a context switch timed out"}, {xid(46), 0, "Failed Xid 46: it needs a reset"}},
		"contained":          {{xid(94), 0, contained}, {nil, 0, contained}, {nil, 16 * time.Minute, healthy}},
		"contained, with its other signs": {
			{ecc(0), 0, healthy}, {func(g *gpu) { xid(94, 48, 63)(g); ecc(1)(g); rows(telemetry.Rows{Pending: true})(g) }, time.Hour, contained},
			{xid(95), 0, "Failed Xid 95: it needs a reset"},
		},
		"not contained": {{xid(48), 0, "Failed Xid 48: a double-bit memory error"}},
		"drained and reset": {
			{recovery(telemetry.DrainAndReset), time.Hour, drain}, {xid(48), 0, drain}, {recovery(telemetry.NoRecovery), 0, healthy},
		},
		"joining at boot": {{fabric(telemetry.FabricJoining, ""), time.Minute, "Degraded " + notJoined}, {fabric(telemetry.FabricJoined, ""), 0, healthy}},
		"never joining": {
			{fabric(telemetry.FabricJoining, ""), 3 * time.Minute, "Failed, contained: " + notJoined}, {nil, 0, "Failed, contained: " + notJoined},
			{fabric(telemetry.FabricJoined, ""), 0, healthy},
		},
		"refused by the fabric": {{fabric(telemetry.FabricRefused, "Timeout"), 0, "Failed, contained: it could not join its NVLink fabric: Timeout"}},
		"a sick fabric":         {{fabric(telemetry.FabricJoined, "a route is unhealthy"), 0, "Degraded its NVLink fabric reports that a route is unhealthy"}},
		"slow recoveries":       {{recoveries(5), 0, healthy}, {recoveries(6), 20 * time.Minute, healthy}, {recoveries(7), 0, "Degraded NVLink 2 makes errors"}},
		"forgiven":              {{xid(119), 0, reset}, {nil, 14 * time.Minute, reset}, {nil, time.Minute, healthy}},
		"a new sign":            {{xid(119), 10 * time.Minute, reset}, {xid(48), 10 * time.Minute, reset}, {nil, 6 * time.Minute, healthy}},
		"NVLink Xid":            {{xid(74), 0, "Degraded Xid 74: an NVLink error"}, {xid(119), 0, reset}},
		"unknown Xid":           {{xid(999), 0, "Degraded Xid 999: an error of unknown gravity"}, {nil, 15 * time.Minute, healthy}},
		"lost and back":         {{xid(79), 0, lost}, {fault(telemetry.Lost), time.Hour, lost}, {fault(""), 0, healthy}},
		"silence":               {{fault(telemetry.Silent), 0, ""}, {fault(""), 0, healthy}},
		"failed and silent":     {{xid(79), 0, lost}, {fault(telemetry.Silent), time.Hour, lost}},
		"recovered":             {{xid(119), 0, reset}, {recovery(telemetry.ResetNow), time.Hour, reset}, {recovery(telemetry.NoRecovery), 0, healthy}},
		"no recovery asked":     {{xid(119), 0, reset}, {recovery(telemetry.NoRecovery), time.Minute, reset}},
		"driver reloaded":       {{energy(900), 0, healthy}, {xid(119), 0, reset}, {energy(1), 0, healthy}},
		"restart":               {{xid(119), 0, reset}, {nil, 0, reset}, {nil, 15 * time.Minute, healthy}},
		"ECC":                   {{ecc(3), time.Minute, healthy}, {ecc(4), 0, "Failed an uncorrected memory error"}},
		"rows": {
			{rows(telemetry.Rows{Pending: true}), time.Hour, "Degraded a row of memory is remapped at the next reset"},
			{rows(telemetry.Rows{Failed: true}), time.Hour, "Failed a row of memory could not be remapped"},
		},
		"never reset": {
			{energy(900), 0, healthy}, {xid(119), 0, reset}, {rows(telemetry.Rows{Pending: true}), time.Hour, reset},
			{nil, 0, reset}, {nil, time.Hour, reset}, {func(g *gpu) { rows(telemetry.Rows{})(g); energy(1)(g) }, 0, healthy},
		},
		"a link": {
			{link(false, 0), 0, healthy}, {link(true, 0), 0, healthy}, {link(false, 0), 0, linkDown},
			{nil, 0, linkDown}, {nil, time.Hour, linkDown}, {link(true, 0), 16 * time.Minute, healthy},
		},
		"link errors": {{link(true, 500), 0, healthy}, {link(true, 502), 0, healthy}, {link(true, 600), 0, "Degraded NVLink 2 makes errors"}},
		"power cap":   {{throttle(telemetry.PowerCap), time.Hour, healthy}},
		"heat":        {{throttle(telemetry.HardwareThermal), time.Minute, healthy}, {nil, time.Second, "Degraded it is throttled by heat"}},
	}, func(r *rig) *gpu { return &r.GPUs[0] }, func(s v1alpha1.GPUNodeStatus) v1alpha1.Health { return s.GPUs[0].Health })
}

func TestLinksThatWereNeverUp(t *testing.T) {
	gpu := func(product string, up int, switched bool) telemetry.GPU {
		g := telemetry.GPU{GPU: v1alpha1.GPU{Product: product}, Switched: switched, Links: make([]telemetry.Link, 18)}
		for i := range g.Links {
			g.Links[i] = telemetry.Link{Index: i, Up: i < up}
		}
		return g
	}
	underMIG := gpu("H100", 0, false)
	underMIG.LinksOff = true
	for name, c := range map[string]struct {
		gpu, sibling telemetry.GPU
		want         string
	}{
		"all up":          {gpu("H100", 18, true), gpu("H100", 18, true), "Healthy"},
		"one down":        {gpu("H100", 17, true), gpu("H100", 18, true), "Degraded " + fewerLinks},
		"all down":        {gpu("H100", 0, false), gpu("H100", 18, true), "Degraded " + fewerLinks},
		"a bad bridge":    {gpu("A100", 8, false), gpu("A100", 12, false), "Degraded " + fewerLinks},
		"no bridge":       {gpu("A100", 0, false), gpu("A100", 12, false), "Healthy"},
		"another product": {gpu("A100", 12, true), gpu("H100", 18, true), "Healthy"},
		"under MIG":       {underMIG, gpu("H100", 18, true), "Healthy"},
	} {
		expect(t, name, verdict(new(gpuHealth).judge(c.gpu, []telemetry.GPU{c.gpu, c.sibling}, epoch, DefaultTiming)), c.want)
	}
}

func TestAGPUInAVirtualMachineIsNotLost(t *testing.T) {
	r := newRig(t, 2)
	r.GPUs[1].BusID = "0000:3b:00.0"
	r.step()
	r.GPUs, r.PassedThrough = r.GPUs[:1], []string{"0000:3b:00.0"}
	r.restart()
	r.step()
	expect(t, "health", verdict(r.stored().GPUs[1].Health), "")
}

func TestRelapsesAreForgivenMoreSlowly(t *testing.T) {
	r := newRig(t, 1)
	fail := func() time.Duration {
		r.GPUs[0].Xids = []telemetry.Xid{119}
		r.step()
		since := r.now
		for r.status.GPUs[0].Health.State == v1alpha1.Failed && r.now.Sub(since) < 24*time.Hour {
			r.step()
		}
		return r.now.Sub(since)
	}
	for _, minutes := range []float64{15, 30, 60, 120, 240, 240} {
		expect(t, "wait", fail().Minutes(), minutes)
		r.pass(time.Hour)
	}
	r.pass(7 * time.Hour)
	expect(t, "wait after a long time without failure", fail(), 15*time.Minute)
}

func TestNICHealth(t *testing.T) {
	const healthy, down, flapped = "Healthy", "Failed port 1 is down", "Degraded port 1 has lately been down"
	port := func(active bool, downs, errors uint64) func(*telemetry.NIC) {
		return func(n *telemetry.NIC) {
			n.Ports = []telemetry.Port{{Number: 1, Active: active, Downs: &downs, Errors: &errors}, {Number: 2}}
		}
	}
	play(t, map[string][]scene[telemetry.NIC]{
		"no cable": {{port(false, 0, 0), time.Hour, ""}, {port(true, 1, 0), 0, healthy}},
		"down and up": {
			{port(true, 0, 0), 0, healthy}, {port(false, 1, 0), 0, down}, {nil, 0, down}, {nil, time.Hour, down},
			{port(true, 1, 0), 0, flapped}, {nil, 15 * time.Minute, healthy},
		},
		"lent to a pod": {
			{port(true, 0, 0), 0, healthy}, {func(n *telemetry.NIC) { port(false, 1, 0)(n); n.Ports[0].Detached = true }, time.Hour, ""},
			{port(false, 2, 0), 0, ""}, {port(true, 2, 0), 0, healthy},
		},
		"flaps":  {{port(true, 7, 0), 0, healthy}, {port(true, 8, 0), 0, flapped}},
		"errors": {{port(true, 0, 90), 0, healthy}, {port(true, 0, 200), 0, "Degraded port 1 makes errors"}},
	}, func(r *rig) *telemetry.NIC { return &r.NICs[0] }, func(s v1alpha1.GPUNodeStatus) v1alpha1.Health { return s.NICs[0].Health })
}

func TestARebootKeepsOnlyWhatTheHardwareRepeats(t *testing.T) {
	r := newRig(t, 3)
	r.GPUs[1].Links = []telemetry.Link{{Up: true}}
	r.step()
	r.GPUs[0].Xids, r.GPUs[1].Links, r.GPUs[2].Rows = []telemetry.Xid{79}, []telemetry.Link{{}}, &telemetry.Rows{Failed: true}
	r.NICs[0].Ports = []telemetry.Port{{Number: 1}}
	r.step()
	r.boot = "second"
	r.restart()
	r.step()
	for i, want := range []string{"Healthy", "Degraded NVLink 0 is down", "Failed a row of memory could not be remapped"} {
		expect(t, fmt.Sprint("GPU ", i), verdict(r.stored().GPUs[i].Health), want)
	}
	expect(t, "NIC", verdict(r.stored().NICs[0].Health), "Failed no port is active")
}

func TestTheCRDsLimitsAreKept(t *testing.T) {
	r := newRig(t, 70)
	for i := range 1100 {
		r.pods = append(r.pods, tenant(fmt.Sprint("p", i), telemetry.Device{GPU: "GPU-0"}))
		r.Unknown = append(r.Unknown, strings.Repeat("€", 2000))
	}
	r.step()
	s := r.stored()
	expect(t, "lengths", [...]int{len(s.GPUs), len(s.GPUs[0].NVLinks), len(s.GPUs[0].Use.Pods), len(s.Pods), len(s.Unknown)}, [...]int{64, 64, 256, 1024, 64})
	expect(t, "sentence", s.Unknown[0], strings.Repeat("€", 341))
}
