// Package buildinfo tells which version of Muster a binary is, and which of Kubernetes it runs on.
package buildinfo

import (
	"cmp"
	"runtime/debug"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
)

// The minor versions of Kubernetes that Muster is tested on. A newer server is treated as the newest.
var (
	OldestKubernetes = version.MajorMinor(1, 34)
	NewestKubernetes = version.MajorMinor(1, 37)
)

// Served is the minor version that a server emulates, since that decides which APIs it serves.
func Served(server apiversion.Info) (*version.Version, error) {
	// Managed services report a minor version such as "34+", which parses as 34.
	served, err := version.ParseMajorMinor(cmp.Or(server.EmulationMajor, server.Major) + "." + cmp.Or(server.EmulationMinor, server.Minor))
	if err != nil {
		return version.ParseMajorMinor(server.GitVersion)
	}
	return served, nil
}

// LabelKey is the label of the scheduler's lease in which the leader gives its Label.
const LabelKey = "app.kubernetes.io/version"

// Version is that of the module, as go install or the checkout gave it.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// Label is Version as the value of a label. It must be a valid one, or the leader could not write its lease.
func Label() string { return label(Version()) }

func label(version string) string {
	const maxLength = 63
	return strings.Trim(strings.ReplaceAll(version[:min(len(version), maxLength)], "+", "_"), "()-_.")
}
