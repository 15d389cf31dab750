package embedded

import (
	"net/url"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
)

// EtcdURL is a socket in etcd's working directory. Unlike a port, it is closed to the machine's other users, and
// being relative it stays within the short limit on socket paths. etcd wants the name to look like host:port.
const EtcdURL = "unix://" + EtcdSocket

// EtcdSocket is the file that appears once etcd listens.
const EtcdSocket = "etcd:2379"

func runEtcd(*cobra.Command, []string) error {
	client := []url.URL{{Scheme: "unix", Host: EtcdSocket}}
	peer := []url.URL{{Scheme: "unix", Host: "etcd:2380"}}
	config := embed.NewConfig()
	config.Dir = "etcd-data"
	config.ListenClientUrls, config.AdvertiseClientUrls = client, client
	config.ListenPeerUrls, config.AdvertisePeerUrls = peer, peer
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.LogLevel = "warn"
	config.QuotaBackendBytes = 8 << 30
	// The data dies with the sandbox, so it need not reach the disk.
	config.UnsafeNoFsync = true
	// A lone member still sits out one election timeout before it serves.
	config.TickMs, config.ElectionMs = 20, 200
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-server.Err()
}
