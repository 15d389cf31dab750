package probe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Host is a node's file system, in which the driver is looked for.
type Host struct {
	// Root is where the node's / is seen. Nothing is searched if it is empty.
	Root string
	// DriverRoot is a folder of the node to search before the usual ones.
	DriverRoot string
}

// driverRoots are where the GPU Operator's driver container, GKE's installer and a distribution's packages put the driver.
var driverRoots = []string{"/run/nvidia/driver", "/home/kubernetes/bin/nvidia", "/"}

// libraryFolders are within a driver root. The last is Bottlerocket's.
var libraryFolders = func() []string {
	triplet := map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[runtime.GOARCH]
	return []string{".", "usr/lib64", "usr/lib/" + triplet, "lib64", "lib/" + triplet, "usr/lib", "usr/lib/nvidia/tesla"}
}()

// hostFile is a file of the driver, by the path at which this process sees it.
type hostFile struct {
	path string
	info os.FileInfo
}

func (f hostFile) same(other hostFile) bool {
	return os.SameFile(f.info, other.info) && f.info.ModTime().Equal(other.info.ModTime())
}

// find returns the first file of that name in any of the folders of any driver root.
func (h Host) find(name string, folders ...string) (hostFile, error) {
	if h.Root == "" {
		return hostFile{}, errors.New("the node's own files are not searched")
	}
	roots := driverRoots
	if h.DriverRoot != "" {
		roots = slices.Concat([]string{h.DriverRoot}, roots)
	}
	for _, root := range roots {
		// A link's absolute target is meant within the node's root, or within that of the driver's container.
		base, err := securejoin.SecureJoin(h.Root, root)
		if err != nil {
			continue
		}
		for _, folder := range folders {
			for _, within := range [][2]string{{base, "/"}, {h.Root, root}} {
				file, found := regularFile(within[0], filepath.Join(within[1], folder, name))
				if found {
					return file, nil
				}
			}
		}
	}
	return hostFile{}, fmt.Errorf("the node has no driver in %s", strings.Join(roots, " or "))
}

func regularFile(root, name string) (hostFile, bool) {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return hostFile{}, false
	}
	info, err := os.Stat(path)
	return hostFile{path, info}, err == nil && info.Mode().IsRegular()
}

// Mode 1 shares the NVSwitches between partitions, and mode 2 between vGPUs.
var partitionedMode = regexp.MustCompile(`(?m)^\s*FABRIC_MODE\s*=\s*[12]\s*$`)

// partitionsFabric reports whether Fabric Manager lets a GPU join the fabric only while its partition is in use.
func (h Host) partitionsFabric() bool {
	file, err := h.find("fabricmanager.cfg", "usr/share/nvidia/nvswitch")
	if err != nil {
		return false
	}
	settings, _ := os.ReadFile(file.path) // One that cannot be read sets no mode.
	return partitionedMode.Match(settings)
}
