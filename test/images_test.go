package e2e

import (
	"debug/elf"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// ociDocument has what the test reads of an index, a manifest and a configuration.
type ociDocument struct {
	Manifests, Layers []struct{ Digest string }
	Config            struct {
		Digest          string
		Entrypoint, Env []string
	}
}

// TestAgentImageLoadsNVML builds only this machine's architecture, whose packages are compiled already. hack/images tests both.
func TestAgentImageLoadsNVML(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the image runs only on Linux")
	}
	layout, root := t.TempDir(), t.TempDir()
	mustPrint(t, exec.Command("go", "-C", "../hack/images", "run", ".", "--layout", layout, "--only", "muster-agent", "--arch", runtime.GOARCH))
	blob := func(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }
	open := func(path string) (document ociDocument) {
		check(t, json.Unmarshal([]byte(read(t, filepath.Join(layout, "muster-agent", path))), &document))
		return document
	}
	manifest := open(blob(open(blob(open("index.json").Manifests[0].Digest)).Manifests[0].Digest))
	for _, layer := range manifest.Layers {
		mustPrint(t, exec.Command("tar", "-xzf", filepath.Join(layout, "muster-agent", blob(layer.Digest)), "-C", root))
	}
	config := open(blob(manifest.Config.Digest)).Config
	program, err := elf.Open(root + config.Entrypoint[0])
	check(t, err)
	defer program.Close()
	loader, err := program.Section(".interp").Data()
	check(t, err)

	// The driver's library goes where NVIDIA's runtime puts it, and the agent looks for it by name.
	driver := nvmlstub.New(t, machineOf("n0"))
	mustPrint(t, exec.Command("install", "-D", driver.Library, root+"/usr/lib64/libnvidia-ml.so.1"))
	agent := exec.Command(root+strings.TrimRight(string(loader), "\x00"), "--inhibit-cache", root+config.Entrypoint[0],
		"--once", "--node-name=n0", "--sysfs-root", driver.Sysfs, "--boot-id-file", file(t, "boot_id", "first\n"))
	agent.Env = []string{driver.Env(), "LD_DEBUG=libs"}
	for _, variable := range config.Env {
		agent.Env = append(agent.Env, strings.NewReplacer("=/", "="+root+"/", ":/", ":"+root+"/").Replace(variable))
	}
	output, err := agent.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	contains(t, string(output), "kind: GPUNode", uuidOf("n0", "7"), "calling init: "+root+"/lib/libc.so.6", "calling init: "+root+"/usr/lib64/libnvidia-ml.so.1")
	for _, loaded := range regexp.MustCompile(`calling init: (\S+)`).FindAllStringSubmatch(string(output), -1) {
		if !strings.HasPrefix(loaded[1], root) {
			t.Errorf("it loaded %s, which is not in the image", loaded[1])
		}
	}
}
