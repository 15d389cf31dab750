package scheduler

import (
	"context"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"

	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

// matchServer sets the flags that the user left unset to suit the API server. At its own version
// kube-scheduler watches APIs that older servers lack, and would wait for them for ever.
func matchServer(ctx context.Context, flags *pflag.FlagSet, connection *rest.Config) error {
	if !flags.Changed("emulated-version") {
		version, server, err := profiles.Emulation(ctx, connection)
		if err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Matching the API server", "server", server, "emulatedVersion", version.String())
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
