// Package e2e runs the binaries as a user would, on a real API server.
package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// hang is how long to wait before calling something stuck. It is no claim about speed.
const hang = time.Minute

// sandbox is one run of the binary, with a temporary directory of its own.
type sandbox struct {
	*exec.Cmd
	scratch string
	stderr  bytes.Buffer
}

func binary(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("MUSTER_BIN"), "../bin"), name))
	check(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make test`, or set MUSTER_BIN to the folder with the binaries", err)
	}
	return path
}

// command prepares muster-sandbox, on the kube-apiserver that MUSTER_APISERVER names, if any.
func command(t *testing.T, args ...string) *sandbox {
	t.Helper()
	if server := os.Getenv("MUSTER_APISERVER"); server != "" {
		args = append(args, "--apiserver", server)
	}
	s := &sandbox{scratch: t.TempDir()}
	ctx, cancel := context.WithTimeout(context.Background(), 10*hang)
	s.Cmd = exec.CommandContext(ctx, binary(t, "muster-sandbox"), args...)
	s.Env, s.Stderr = append(os.Environ(), "TMPDIR="+s.scratch), &s.stderr
	s.Cancel = func() error { return s.Process.Signal(os.Interrupt) }
	t.Cleanup(func() {
		cancel()
		if s.Process != nil && s.ProcessState == nil {
			_ = s.Wait() // It reports the cancellation.
		}
		if t.Failed() {
			t.Logf("standard error of muster-sandbox %s:\n%s", strings.Join(args, " "), &s.stderr)
		}
	})
	return s
}

// finish runs the command to its end, which must leave no file behind.
func (s *sandbox) finish(t *testing.T, wantStatus int) (output string) {
	t.Helper()
	stdout, err := s.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	if status := s.ProcessState.ExitCode(); status != wantStatus {
		t.Fatalf("exit status %d, want %d; output:\n%s", status, wantStatus, stdout)
	}
	if !s.leftNoFile(t) {
		t.Error("files were left behind")
	}
	return string(stdout) + s.stderr.String()
}

func (s *sandbox) leftNoFile(t *testing.T) bool {
	t.Helper()
	files, err := os.ReadDir(s.scratch)
	check(t, err)
	return len(files) == 0
}

// connect starts the command and waits for its export line.
func (s *sandbox) connect(t *testing.T) (client *kubernetes.Clientset, kubeconfig string) {
	t.Helper()
	stdout, err := s.StdoutPipe()
	check(t, err)
	check(t, s.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if kubeconfig, found := strings.CutPrefix(lines.Text(), "export KUBECONFIG="); found {
			config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
			check(t, err)
			config.QPS = -1
			return kubernetes.NewForConfigOrDie(config), kubeconfig
		}
	}
	t.Fatal("it ended without an export line")
	return nil, ""
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, hang, true, func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func contains(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("%q is missing from:\n%s", want, output)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
