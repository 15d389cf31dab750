//go:build linux

package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// startLimit is how long anything may take to come up on a busy machine. It is no claim about speed.
const startLimit = 3 * time.Minute

// command leaves the user's environment out, so that no proxy or kubeconfig of theirs applies.
func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + stateFolder, "TMPDIR=" + stateFolder}
	return cmd
}

func run(name string, args ...string) error {
	output, err := command(name, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, output)
	}
	return nil
}

// daemon is a program that runs until it is killed.
type daemon struct {
	process *os.Process
	log     string
	exited  chan struct{}
}

// startDaemon appends the program's output to a file of its name in logs.
func startDaemon(logs, name string, args ...string) (*daemon, error) {
	return startCommand(logs, command(name, args...))
}

func startCommand(logs string, cmd *exec.Cmd) (*daemon, error) {
	d := &daemon{log: filepath.Join(logs, filepath.Base(cmd.Path)+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// Linux shares the CPU out by session, so in its own the API server is not starved by a busy node.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if err != nil {
		return nil, err
	}
	d.process = cmd.Process
	go func() {
		_ = cmd.Wait() // The log says why.
		close(d.exited)
	}()
	return d, nil
}

func (d *daemon) kill() error {
	err := d.process.Kill()
	<-d.exited
	return err
}

// await polls until ready returns nil. It gives up at once if the daemon exits.
func (d *daemon) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-d.exited:
			return fmt.Errorf("the program has exited: see %s", d.log)
		case <-ctx.Done():
			return fmt.Errorf("%w: see %s", err, d.log)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		err := step()
		if err != nil {
			return err
		}
	}
	return nil
}
