// Package e2e runs the binaries as a user would, on a real API server.
package e2e

import (
	"bytes"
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

	"github.com/muster-scheduler/muster/test/binaries"
)

// hang is how long to wait before calling something stuck. It is no claim about speed.
const hang = time.Minute

// sandbox is one run of the binary, with a temporary directory of its own.
type sandbox struct {
	*exec.Cmd
	scratch string
	stderr  bytes.Buffer
}

func binary(t testing.TB, name string) string {
	t.Helper()
	return binaries.Path(t, name)
}

// command prepares muster-sandbox, on the kube-apiserver that MUSTER_APISERVER names, if any.
func command(t testing.TB, args ...string) *sandbox {
	t.Helper()
	if server := os.Getenv("MUSTER_APISERVER"); server != "" {
		args = append(args, "--apiserver", server)
	}
	s := &sandbox{scratch: t.TempDir()}
	s.Cmd = binaries.Sandbox(t, s.scratch, &s.stderr, args...)
	return s
}

// finish runs the command to its end, which must leave no file behind.
func (s *sandbox) finish(t testing.TB, wantStatus int) (output string) {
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

func (s *sandbox) leftNoFile(t testing.TB) bool {
	t.Helper()
	files, err := os.ReadDir(s.scratch)
	check(t, err)
	return len(files) == 0
}

// connect starts the command and waits for its export line.
func (s *sandbox) connect(t testing.TB) (client *kubernetes.Clientset, kubeconfig string) {
	t.Helper()
	return binaries.Connect(t, s.Cmd)
}

func file(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, hang, true, func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func contains(t testing.TB, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("%q is missing from:\n%s", want, output)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
