package fabric

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// tierPrefix starts a key that names a level of switches by its height, from 1, or by its noun, whatever its label is.
const tierPrefix = "tier.muster.dev/"

// IsTier reports whether the key needs Resolve.
func (k Key) IsTier() bool { return strings.HasPrefix(string(k), tierPrefix) }

// Switches leaves out the zone and the NVLink keys, which nodes have without anybody having described the network.
func Switches(levels []Key) []Key {
	return slices.DeleteFunc(slices.Clone(levels), func(k Key) bool { return k == corev1.LabelTopologyZone || slices.Contains(nvlinkKeys, k) })
}

// Resolve returns the label that a tier stands for among the levels. It is empty for a tier above the highest switch, which
// constrains nothing. A tier that cannot be told stays as it is, and so does any other key.
func (k Key) Resolve(levels []Key) Key {
	name, isTier := strings.CutPrefix(string(k), tierPrefix)
	if !isTier {
		return k
	}
	switches := Switches(levels)
	height, _ := strconv.Atoi(name)
	switch named := slices.IndexFunc(levels, func(level Key) bool { return level.Noun() == name }); {
	case named >= 0:
		return levels[named]
	case height < 1 || len(switches) == 0:
		return k
	case height <= len(switches):
		return switches[len(switches)-height]
	}
	return ""
}
