package probe_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// libraryName is one that the loader does not find, even on a machine with a driver.
const libraryName = "libnvidia-ml-stub.so.1"

// node is a file system in which a test installs the stub.
type node struct {
	*rig
	root string
}

func newNode(t *testing.T, machine nvmlstub.Machine, driverRoot string) node {
	root := t.TempDir()
	return node{play(t, machine, probe.Config{Library: libraryName, Host: probe.Host{Root: root, DriverRoot: driverRoot}}), root}
}

func (n node) create(name string, create func(path string) error) {
	path := filepath.Join(n.root, name)
	equal(n.t, "making the folder", os.MkdirAll(filepath.Dir(path), 0o755), nil)
	equal(n.t, "making "+name, create(path), nil)
}

func (n node) write(name string, content []byte) {
	n.create(name, func(path string) error { return os.WriteFile(path, content, 0o755) })
}

func (n node) link(name, target string) {
	n.create(name, func(path string) error { return os.Symlink(target, path) })
}

// install lays the library out as the driver's installer does: under its version, with a link.
func (n node) install(folder, linkPrefix string) {
	library, err := os.ReadFile(n.Library)
	equal(n.t, "reading the stub", err, nil)
	n.write(filepath.Join(folder, "libnvidia-ml.so.580"), library)
	n.link(filepath.Join(folder, libraryName), linkPrefix+"libnvidia-ml.so.580")
}

func TestTheDriverIsFoundOnceItIsInstalled(t *testing.T) {
	debian := "/usr/lib/" + map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-linux-gnu"
	for name, install := range map[string]func(node){
		"the GPU Operator":                     func(n node) { n.install("/run/nvidia/driver"+debian, "") },
		"a link within the driver's container": func(n node) { n.install("/run/nvidia/driver/usr/lib64", "/usr/lib64/") },
		"GKE":                                  func(n node) { n.install("/home/kubernetes/bin/nvidia/lib64", "/home/kubernetes/bin/nvidia/lib64/") },
		"Debian's alternatives": func(n node) {
			n.install("/opt/current", "")
			n.link(debian+"/"+libraryName, "/opt/current/"+libraryName)
		},
		"Bottlerocket":            func(n node) { n.install("/sys-root/usr/lib/nvidia/tesla", ""); n.link("/usr", "/sys-root/usr") },
		"a folder that was named": func(n node) { n.install("/opt/nvidia", "") },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, nvmlstub.NVSwitch(2), "/opt/nvidia")
			says(t, n.read(), "the node has no driver in /opt/nvidia or /run/nvidia/driver or")
			install(n)
			equal(t, "faults", each(n.read(), fault), []telemetry.Fault{"", ""})
		})
	}
}

func TestALibraryLeftOnTheNodeGivesWayToTheOperators(t *testing.T) {
	m := nvmlstub.NVSwitch(1)
	m.Mismatch = true
	n := newNode(t, m, "")
	n.install("/usr/lib64", "")
	says(t, n.read(), "version mismatch")
	equal(t, "obsolete with no other", n.probe.Obsolete(), nil)
	n.install("/run/nvidia/driver/usr/lib64", "")
	equal(t, "obsolete", n.probe.Obsolete() != nil, true)
}

func TestAPartitionedFabricNeedNotBeJoined(t *testing.T) {
	m := nvmlstub.NVSwitch(1)
	m.Fabric.Joining = true
	n := newNode(t, m, "")
	n.install("/usr/lib64", "")
	for mode, want := range map[string]telemetry.FabricState{"0": telemetry.FabricJoining, "1": ""} {
		n.write("/usr/share/nvidia/nvswitch/fabricmanager.cfg", []byte("# FABRIC_MODE=1\nFABRIC_MODE="+mode+"\nFABRIC_MODE_RESTART=1\n"))
		gpu := n.read().GPUs[0]
		equal(t, "the state in mode "+mode, gpu.Fabric.State, want)
		equal(t, "links off in mode "+mode, gpu.LinksOff, want == "")
	}
}
