// Package binaries runs what `make build` built, for the end-to-end tests and the benchmarks.
package binaries

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// sandboxLife ends a sandbox that a stuck test has forgotten.
const sandboxLife = 10 * time.Minute

// Root is the repository's root, for a test that runs below it.
func Root() string {
	dir, _ := os.Getwd() // Without one, no binary is found, and Path says so.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Path finds a binary.
func Path(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("MUSTER_BIN"), filepath.Join(Root(), "bin")), name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Fatalf("%v: run `make test` or `make bench`, or set MUSTER_BIN to the folder with the binaries", err)
	}
	return path
}

// Sandbox prepares muster-sandbox, with its temporary files in scratch. It ends with the test, and shows stderr if that fails.
func Sandbox(t testing.TB, scratch string, stderr *bytes.Buffer, args ...string) *exec.Cmd {
	t.Helper()
	return SandboxFor(t, sandboxLife, scratch, stderr, args...)
}

// SandboxFor is Sandbox with another limit on its life.
func SandboxFor(t testing.TB, life time.Duration, scratch string, stderr *bytes.Buffer, args ...string) *exec.Cmd {
	t.Helper()
	path := Path(t, "muster-sandbox")
	ctx, cancel := context.WithTimeout(context.Background(), life)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TMPDIR="+scratch), stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	t.Cleanup(func() {
		cancel()
		if cmd.Process != nil && cmd.ProcessState == nil {
			_ = cmd.Wait() // It reports the cancellation.
		}
		if t.Failed() {
			t.Logf("standard error of muster-sandbox %s:\n%s", strings.Join(args, " "), stderr)
		}
	})
	return cmd
}

// Connect starts a sandbox and waits for its export line.
func Connect(t testing.TB, sandbox *exec.Cmd) (client *kubernetes.Clientset, kubeconfig string) {
	t.Helper()
	stdout, err := sandbox.StdoutPipe()
	if err == nil {
		err = sandbox.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if kubeconfig, found := strings.CutPrefix(lines.Text(), "export KUBECONFIG="); found {
			config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
			if err != nil {
				t.Fatal(err)
			}
			config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
			return kubernetes.NewForConfigOrDie(config), kubeconfig
		}
	}
	t.Fatal("it ended without an export line")
	return nil, ""
}
