// Package nvmlstub lets a test play a GPU machine to a program that loads NVML and reads sysfs. It compiles a small
// libnvidia-ml.so against NVIDIA's header, and changes what that says while the program runs.
package nvmlstub

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// stateVariable names the file that the library follows.
const stateVariable = "MUSTER_NVML_STUB"

// Stub is one machine in play.
type Stub struct {
	// Library is the path of libnvidia-ml.so, and Sysfs what stands for /sys.
	Library, Sysfs string

	t     testing.TB
	dir   string
	state *os.File

	mu      sync.Mutex
	machine Machine
	told    facts
	files   map[string]string
	loads   int
}

// New plays the machine until the test ends, with a library that lacks the functions named.
//
// The first library that a process calls into stays loaded and answers for all later ones, so a test of a missing
// function needs a process of its own.
func New(t testing.TB, machine Machine, without ...string) *Stub {
	t.Helper()
	dir := t.TempDir()
	s := &Stub{
		Library: filepath.Join(dir, "libnvidia-ml.so.1"), Sysfs: filepath.Join(dir, "sys"),
		t: t, dir: dir, machine: machine, files: map[string]string{},
	}
	s.check(build(s.Library, without))
	var err error
	s.state, err = os.Create(filepath.Join(dir, "state"))
	s.check(err)
	t.Cleanup(func() { s.state.Close() })
	s.Change(func(*Machine) {})
	return s
}

// Env is the entry that a child process needs in its environment.
func (s *Stub) Env() string { return stateVariable + "=" + s.state.Name() }

// Setenv plays the machine to the test's own process.
func (s *Stub) Setenv() { s.t.Setenv(stateVariable, s.state.Name()) }

// BusID is that of the GPU at a position, as sysfs spells it.
func (s *Stub) BusID(gpu int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return enumerate(&s.machine).gpus[gpu].id()
}

// Change edits the machine. Every call that starts afterwards sees the result.
func (s *Stub) Change(edit func(*Machine)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.machine)
	bus := enumerate(&s.machine)
	s.writeSysfs(bus)

	now := s.machine.facts(bus, s.told)
	all := facts{}
	maps.Copy(all, s.told)
	maps.Copy(all, now)
	var lines strings.Builder
	for key := range all {
		if now[key] != s.told[key] {
			fmt.Fprintln(&lines, key, now[key])
		}
	}
	if s.machine.NoDriver {
		s.loads++
		fmt.Fprintln(&lines, "loads", s.loads)
	}
	s.tell(lines.String())
	s.told = now
}

// SetUtilization sets that of the GPUs at those positions, or of all if none is given.
func (s *Stub) SetUtilization(percent int, gpus ...int) {
	s.Change(func(m *Machine) {
		for i := range m.GPUs {
			if len(gpus) == 0 || slices.Contains(gpus, i) {
				m.GPUs[i].Utilization = percent
			}
		}
	})
}

// Xid has the driver report an error. A program hears only of those that come after it has subscribed.
func (s *Stub) Xid(gpu int, xid uint64) {
	s.Change(func(m *Machine) { m.GPUs[gpu].Xids = append(m.GPUs[gpu].Xids, xid) })
}

// Calls returns the names of the functions that were called while during ran.
func (s *Stub) Calls(during func()) []string {
	trace := filepath.Join(s.dir, "trace")
	s.check(os.WriteFile(trace, nil, 0o644))
	s.tell("trace " + trace + "\n")
	during()
	s.tell("trace \n")
	calls, err := os.ReadFile(trace)
	s.check(err)
	return strings.Fields(string(calls))
}

func (s *Stub) tell(lines string) {
	_, err := s.state.WriteString(lines)
	s.check(err)
}

func (s *Stub) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
