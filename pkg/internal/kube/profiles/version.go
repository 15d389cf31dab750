package profiles

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
)

const versionTimeout = 30 * time.Second

// Emulation returns the version whose feature gates suit the API server, and that server's own.
func Emulation(ctx context.Context, connection *rest.Config) (version *utilversion.Version, server string, err error) {
	info, err := serverVersion(ctx, connection)
	if err != nil {
		return nil, "", fmt.Errorf("asking %s for its version: %w", connection.Host, err)
	}
	version, err = versionToEmulate(info)
	return version, info.GitVersion, err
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

func versionToEmulate(server apiversion.Info) (*utilversion.Version, error) {
	served, err := buildinfo.Served(server)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the API server's version is unreadable, so give --emulated-version: %w", err)
	case served.LessThan(buildinfo.OldestKubernetes):
		return nil, fmt.Errorf("the API server is Kubernetes %s, and Muster needs %s or later", served, buildinfo.OldestKubernetes)
	case served.AtLeast(buildinfo.NewestKubernetes):
		return buildinfo.NewestKubernetes, nil
	}
	return served, nil
}
