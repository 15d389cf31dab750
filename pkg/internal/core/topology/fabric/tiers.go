package fabric

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// tierPrefix starts a key that names a level of switches by its height, from 1, or by its noun, whatever its label is.
const tierPrefix = "tier.muster.dev/"

// Tiered reports whether any key needs Resolve.
func (c Constraints) Tiered() bool {
	return slices.ContainsFunc([]Key{c.Required, c.Segment, c.Preferred}, func(k Key) bool { return strings.HasPrefix(string(k), tierPrefix) })
}

// Switches leaves out the zone and the NVLink keys, which nodes have without anybody having described the network.
func Switches(levels []Key) []Key {
	return slices.DeleteFunc(slices.Clone(levels), func(k Key) bool { return k == corev1.LabelTopologyZone || slices.Contains(nvlinkKeys, k) })
}

// Resolve puts labels in place of tiers. A tier above the highest switch constrains nothing, and one that cannot be told stays as it is.
func (c Constraints) Resolve(levels []Key) Constraints {
	switches := Switches(levels)
	slices.Reverse(switches)
	for _, key := range []*Key{&c.Required, &c.Segment, &c.Preferred} {
		name, tiered := strings.CutPrefix(string(*key), tierPrefix)
		height, _ := strconv.Atoi(name)
		switch named := slices.IndexFunc(levels, func(k Key) bool { return k.Noun() == name }); {
		case !tiered:
		case named >= 0:
			*key = levels[named]
		case height < 1 || len(switches) == 0:
		case height <= len(switches):
			*key = switches[height-1]
		case key == &c.Segment:
			*key = switches[len(switches)-1]
		default:
			*key = ""
		}
	}
	return c
}
