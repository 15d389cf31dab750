// Package fabric works out the levels of a cluster's network from its node labels.
package fabric

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Key is a node label whose values name the domains of one level.
type Key string

// Labels are one node's labels.
type Labels map[string]string

// Has reports whether the node is in a domain of that key. Some providers write empty values, which name nothing.
func (l Labels) Has(key Key) bool { return l[string(key)] != "" }

// Noun is what a message calls one domain of the key, such as "leaf".
func (k Key) Noun() string {
	switch {
	case k == corev1.LabelHostname:
		return "node"
	case strings.HasPrefix(string(k), topographTier):
		return strings.TrimPrefix(string(k), "fabric.topograph.run/") + " switch"
	}
	return string(k[strings.LastIndex(string(k), "/")+1:])
}

const topographTier = "fabric.topograph.run/tier-"

// families are the switch labels of each labeller, narrowest first.
var families = [][]Key{
	topographTiers(),
	{"network.topology.nvidia.com/leaf", "network.topology.nvidia.com/spine", "network.topology.nvidia.com/core"},
	{"topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-2", "topology.k8s.aws/network-node-layer-1"},
	{"cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"},
	{"oci.oraclecloud.com/rdma.local_block_id", "oci.oraclecloud.com/rdma.network_block_id", "oci.oraclecloud.com/rdma.hpc_island_id"},
	{"ib.coreweave.cloud/leafgroup", "ib.coreweave.cloud/superpod", "ib.coreweave.cloud/fabric"},
	{"backend.coreweave.cloud/leafgroup", "backend.coreweave.cloud/superpod", "backend.coreweave.cloud/fabric"},
	{"ib/torset", "ib/pkey"},
}

// Clique is the label that NVIDIA's feature discovery gives the nodes of one multi-node NVLink domain.
const Clique Key = "nvidia.com/gpu.clique"

// nvlinkKeys name groups of nodes whose GPUs share NVLink. Such a group may lie under one leaf or
// span several, so its place among the levels is read from the nodes.
var nvlinkKeys = []Key{
	Clique,
	"accelerator.topograph.run/domain",
	"accelerator.topograph.run/sub-domain",
	"network.topology.nvidia.com/accelerator",
	"topology.k8s.aws/ultraserver-id",
	"oci.oraclecloud.com/host.gpu_memory_fabric_id",
	"ds.coreweave.com/nvlink.domain",
}

func topographTiers() []Key {
	tiers := make([]Key, MaxSwitchLevels)
	for i := range tiers {
		tiers[i] = Key(topographTier + strconv.Itoa(i))
	}
	return tiers
}

// usualKeys lists every known switch label, widest first, under the zone. Keys of one height stand
// side by side, so a node that carries two labellers' keys has neither's leaf above the other's spine.
func usualKeys() []Key {
	keys := []Key{corev1.LabelTopologyZone}
	for height := MaxSwitchLevels - 1; height >= 0; height-- {
		for _, family := range families {
			if height < len(family) {
				keys = append(keys, family[height])
			}
		}
	}
	return keys
}
