package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster-scheduler/muster/test/binaries"
)

// cost is what a process took of the machine. The peak is 0 where there is no /proc.
type cost struct {
	cpu     time.Duration
	peakMiB float64
}

// process is a running binary. Its other fields may be read once ended is closed.
type process struct {
	cmd            *exec.Cmd
	ended          chan struct{}
	stdout, stderr bytes.Buffer
	err            error
	cost           cost
}

func start(t testing.TB, binary string, args ...string) *process {
	t.Helper()
	p := &process{cmd: exec.Command(binaries.Path(t, binary), args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	check(t, p.cmd.Start())
	t.Cleanup(func() { p.stop() })
	go p.measure()
	return p
}

// measure samples the peak while the process runs. The one that wait reports is never less than the parent's own.
func (p *process) measure() {
	defer close(p.ended)
	exit := make(chan error)
	go func() { exit <- p.cmd.Wait() }()
	for ticks := time.Tick(50 * time.Millisecond); ; {
		select {
		case p.err = <-exit:
			p.cost.cpu = p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
			return
		case <-ticks:
			if proc, err := procfs.NewProc(p.cmd.Process.Pid); err == nil {
				status, _ := proc.NewStatus() // It is empty if the process has just ended.
				p.cost.peakMiB = max(p.cost.peakMiB, float64(status.VmHWM)/(1<<20))
			}
		}
	}
}

// awaitRest returns once the process has used hardly any CPU for a while.
func (p *process) awaitRest(t testing.TB) {
	t.Helper()
	const hardlyAny = 0.3
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	check(t, err)
	for before, since := 0.0, time.Now(); time.Since(since) < hang; {
		time.Sleep(2 * quiet)
		stat, err := proc.Stat()
		check(t, err)
		if before > 0 && stat.CPUTime()-before < hardlyAny {
			return
		}
		before = stat.CPUTime()
	}
	p.stop()
	t.Fatalf("the process does not come to rest. Its log:\n%s", &p.stderr)
}

func (p *process) stop() cost {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.ended
	return p.cost
}

// unit names a figure in a benchmark's line.
type unit string

// figures are what a benchmark reports.
type figures map[unit]float64

func (c cost) figures() figures { return figures{"cpuSeconds": c.cpu.Seconds(), "peakMiB": c.peakMiB} }

// over gives the ratio of each figure to the base's, with units such as cpuSeconds/kube.
func (f figures) over(base figures, name unit) figures {
	ratios := figures{}
	for u, value := range f {
		if base[u] != 0 {
			ratios[u+"/"+name] = value / base[u]
		}
	}
	return ratios
}

func report(b *testing.B, all ...figures) {
	b.ReportMetric(0, "ns/op") // This drops it: it would be mostly set-up.
	for _, f := range all {
		for u, value := range f {
			b.ReportMetric(value, string(u))
		}
	}
}

func file(t testing.TB, name string, text []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, text, 0o700)) // One of them is a script.
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
