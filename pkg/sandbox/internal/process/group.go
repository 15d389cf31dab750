// Package process runs child processes, in a scratch directory, so that neither outlives this process.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	tailLines = 15
	tailBytes = 16 << 10
)

// Group owns a scratch directory and the children that use it.
type Group struct {
	// Dir is readable by this user alone.
	Dir string

	logDir   string
	onExit   func(error)
	janitor  *exec.Cmd
	lifeline io.WriteCloser
	reaped   sync.WaitGroup

	mu       sync.Mutex
	children []*child
}

type child struct {
	name string
	pid  int
	// dismissed is set before a kill that is no failure.
	dismissed atomic.Bool
	ended     chan struct{}
}

// NewGroup keeps logs in logDir, or in the scratch directory if that is empty. onExit hears of each child that ends.
func NewGroup(logDir string, onExit func(error)) (*Group, error) {
	if logDir != "" {
		if err := os.MkdirAll(logDir, 0o750); err != nil {
			return nil, fmt.Errorf("making the log directory: %w", err)
		}
	}
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "muster-sandbox-")
	if err != nil {
		return nil, err
	}
	g := &Group{Dir: dir, logDir: logDir, onExit: onExit}
	if logDir == "" {
		g.logDir = dir
	}
	g.janitor, g.lifeline, err = startJanitor(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return g, nil
}

// Self prepares a run of this executable.
func Self(args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return Command(self, args...), nil
}

// Command prepares a run in a process group of its own. Ctrl-C at the terminal then reaches the parent alone, and
// killing the group takes anything that the child started.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// CreateLog opens a component's log file.
func (g *Group) CreateLog(name string) (*os.File, error) {
	return os.Create(g.logPath(name))
}

func (g *Group) logPath(name string) string { return filepath.Join(g.logDir, name+".log") }

// Start runs a command from Command or Self until the group is closed.
func (g *Group) Start(name string, cmd *exec.Cmd) error {
	log, err := g.CreateLog(name)
	if err != nil {
		return err
	}
	return g.start(name, cmd, log)
}

// Replace kills a child, and runs the command in its place. The log goes on.
func (g *Group) Replace(name string, cmd *exec.Cmd) error {
	g.mu.Lock()
	i := slices.IndexFunc(g.children, func(c *child) bool { return c.name == name })
	old := g.children[i]
	g.children = slices.Delete(g.children, i, i+1)
	g.mu.Unlock()
	old.dismissed.Store(true)
	kill([]int{old.pid})
	<-old.ended
	if _, err := fmt.Fprintln(g.lifeline, -old.pid); err != nil {
		return err
	}
	log, err := os.OpenFile(g.logPath(name), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return g.start(name, cmd, log)
}

func (g *Group) start(name string, cmd *exec.Cmd, log *os.File) error {
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return errors.Join(fmt.Errorf("starting %s: %w", name, err), log.Close())
	}
	c := &child{name: name, pid: cmd.Process.Pid, ended: make(chan struct{})}
	g.mu.Lock()
	g.children = append(g.children, c)
	g.mu.Unlock()
	g.reaped.Go(func() {
		defer close(c.ended)
		defer log.Close()
		// The process state carries the outcome, and a clean exit is as unwelcome as any other.
		_ = cmd.Wait()
		if !c.dismissed.Load() {
			g.onExit(fmt.Errorf("%s stopped (%s). Its log ends:\n%s", name, cmd.ProcessState, tail(log)))
		}
	})
	_, err := fmt.Fprintln(g.lifeline, c.pid)
	return err
}

// Close kills the children and removes the directory. They hold nothing worth a graceful shutdown.
func (g *Group) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range slices.Backward(g.children) {
		kill([]int{c.pid})
	}
	g.reaped.Wait()
	err := os.RemoveAll(g.Dir)
	kill([]int{g.janitor.Process.Pid})
	_ = g.janitor.Wait() // It reports the signal that was just sent.
	return err
}

func kill(groups []int) {
	for _, id := range slices.Backward(groups) {
		_ = syscall.Kill(-id, syscall.SIGKILL) // It fails only for a group that is already gone.
	}
}

func tail(log *os.File) string {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err.Error()
	}
	end, err := io.ReadAll(io.NewSectionReader(log, max(0, size-tailBytes), tailBytes))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(end)), "\n")
	return "  " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n  ")
}
