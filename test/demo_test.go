package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// TestDemo runs from any folder, with no other program on PATH. If MUSTER_DIST names the folder that make dist wrote,
// it runs the binaries of that archive.
func TestDemo(t *testing.T) {
	if dist := os.Getenv("MUSTER_DIST"); dist != "" {
		t.Setenv("MUSTER_BIN", filepath.Join(unpackRelease(t, dist), "bin"))
	}
	s := command(t, "demo")
	s.Dir = t.TempDir()
	s.Env = []string{"DEMO_EXIT=1", "TMPDIR=" + s.scratch, "HOME=" + s.Dir, "PATH=" + s.Dir}
	contains(t, s.finish(t, 0), "gang train needs 32 GPUs", "train starts whole, under spine-", strings.Repeat(" [ train ]", 4), strings.Repeat(" [ ·     ]", 4),
		"Watch it in the dashboard: http://127.0.0.1:", "vision 40%, speech 30%, language 30%", "of vision, is given notice", "BORROWED", strings.Repeat(" [ tts   ]", 4), "starts again",
		"When ana-1 finishes, bo-1 starts ahead of ana's older trials", "When ana-2 finishes, ana-3 starts",
		"Accepted: it has room for 4 pods", "Refused: it asks for room for 16 pods", "the bookings that overlap it: paper",
		"[ notebook ]", "vision's detr waits", "It is warned and evicted, and detr starts")
}

// unpackRelease checks the checksums and the chart, and returns the folder of this platform's archive, outside the checkout.
func unpackRelease(t *testing.T, dist string) (root string) {
	archive, chart := onlyMatch(t, dist, "*"+runtime.GOOS+"*"+runtime.GOARCH+"*.tar.gz"), onlyMatch(t, dist, "*.tgz")
	for _, path := range []string{archive, chart} {
		contains(t, read(t, filepath.Join(dist, "checksums.txt")), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, path))), filepath.Base(path)))
	}
	render := func(chart string) string {
		return mustPrint(t, installer(t, "", "helm", "template", "muster", chart, "--kube-version=1.34.0", chartImages))
	}
	if render(chart) != render(chartFolder) {
		t.Errorf("%s installs other objects than %s", chart, chartFolder)
	}

	elsewhere := t.TempDir()
	mustPrint(t, exec.Command("tar", "-xzf", archive, "-C", elsewhere))
	root = onlyMatch(t, elsewhere, "*")
	programs := []string{"muster", "muster-sandbox", "muster-scheduler"}
	if runtime.GOOS == "linux" {
		programs = append(programs, "muster-agent")
	}
	for _, name := range programs {
		contains(t, mustPrint(t, exec.Command(filepath.Join(root, "bin", name), "--help")), "Usage:")
	}
	onlyMatch(t, root, "LICENSE")
	onlyMatch(t, root, "manifests/first.yaml")
	return root
}

func onlyMatch(t *testing.T, folder, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, pattern))
	check(t, err)
	if len(paths) != 1 {
		t.Fatalf("%s has %q, and should have one %s", folder, paths, pattern)
	}
	return paths[0]
}
