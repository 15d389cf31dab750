package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
)

var (
	oldestServer = utilversion.MajorMinor(1, 34)
	ownVersion   = utilversion.MajorMinor(1, 37)
)

const versionTimeout = 30 * time.Second

// matchServer sets the flags that the user left unset to suit the API server. At its own version
// kube-scheduler watches APIs that older servers lack, and would wait for them for ever.
func matchServer(ctx context.Context, flags *pflag.FlagSet, connection *rest.Config) error {
	if !flags.Changed("emulated-version") {
		info, err := serverVersion(ctx, connection)
		if err != nil {
			return fmt.Errorf("asking %s for its version: %w", connection.Host, err)
		}
		version, err := versionToEmulate(info)
		if err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Matching the API server", "server", info.GitVersion, "emulatedVersion", version.String())
		if err := flags.Set("emulated-version", version.String()); err != nil {
			return err
		}
	}
	// This gate costs a write for every member that waits at Permit, to announce a wait of milliseconds.
	if gate := string(features.NominatedNodeNameForExpectation); !strings.Contains(flags.Lookup("feature-gates").Value.String(), gate) {
		return flags.Set("feature-gates", gate+"=false")
	}
	return nil
}

func serverVersion(ctx context.Context, connection *rest.Config) (info apiversion.Info, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(connection)
	if err != nil {
		return info, err
	}
	body, err := client.RESTClient().Get().AbsPath("/version").Timeout(versionTimeout).DoRaw(ctx)
	if err != nil {
		return info, err
	}
	return info, json.Unmarshal(body, &info)
}

// versionToEmulate goes by what the server emulates, since that decides which APIs it serves.
func versionToEmulate(server apiversion.Info) (*utilversion.Version, error) {
	// Managed services report a minor version such as "34+", which parses as 34.
	version, err := utilversion.ParseGeneric(cmp.Or(server.EmulationMajor, server.Major) + "." + cmp.Or(server.EmulationMinor, server.Minor))
	if err != nil {
		version, err = utilversion.ParseGeneric(server.GitVersion)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the API server's version is unreadable, so give --emulated-version: %w", err)
	case version.LessThan(oldestServer):
		return nil, fmt.Errorf("the API server is Kubernetes %s, and Muster needs %s or later", version, oldestServer)
	case version.AtLeast(ownVersion):
		return ownVersion, nil
	}
	return utilversion.MajorMinor(version.Major(), version.Minor()), nil
}
