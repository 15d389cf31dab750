package fabric

import (
	"slices"
	"strings"
)

const (
	// MaxSwitchLevels is the most levels that are discovered or configured.
	MaxSwitchLevels = 8
	// MaxGangLevels is the most keys that one gang may name.
	MaxGangLevels = 6
	// MaxLevels is the depth of the deepest tree. The NVLink keys get what room the others leave.
	MaxLevels = MaxSwitchLevels + MaxGangLevels
)

// NoLevel leaves a gang no levels but its own, where it is the only configured key. No label can have it for a key.
const NoLevel Key = "-"

// Levels orders the keys by which a gang sees the nodes, widest first. They are the configured keys,
// or else the usual ones; the gang's own; and the NVLink keys. A key that no node has is left out.
func Levels(nodes []Labels, configured []Key, gang Constraints) []Key {
	if len(configured) == 0 {
		configured = usualKeys()
	}
	levels := slices.DeleteFunc(slices.Clone(configured), func(key Key) bool { return len(carrying(nodes, key)) == 0 })
	levels = levels[max(0, len(levels)-MaxSwitchLevels):]
	others, required := gang.Keys(), gang.Hard().Keys()
	if configured[0] != NoLevel {
		others = append(others, nvlinkKeys...)
	}
	for _, key := range others {
		holders := carrying(nodes, key)
		if len(holders) == 0 || slices.Contains(levels, key) || len(levels) == MaxLevels {
			continue
		}
		at := naturalPlace(holders, levels, key)
		// A key that cut across a hard constraint's domains would refuse placements that keep it.
		// The required key does no harm there, since the gang stays within one value of it.
		for _, hard := range required {
			if i := slices.Index(levels, hard); key != gang.Required && i >= at && splits(carrying(nodes, hard), levels[:i+1], key) {
				at = i + 1
			}
		}
		levels = slices.Insert(levels, at, key)
	}
	return levels
}

// naturalPlace is just below the narrowest level that keeps each value of the key in one piece.
func naturalPlace(holders []Labels, levels []Key, key Key) int {
	for i, level := range levels {
		if splits(holders, []Key{key}, level) {
			return i
		}
	}
	return len(levels)
}

// splits reports whether two nodes that agree on every key of the path differ in the other key.
func splits(nodes []Labels, path []Key, other Key) bool {
	seen := map[string]string{}
	for _, node := range nodes {
		var domain strings.Builder
		for _, key := range path {
			domain.WriteString(node[string(key)] + "/")
		}
		if value, found := seen[domain.String()]; found && value != node[string(other)] {
			return true
		}
		seen[domain.String()] = node[string(other)]
	}
	return false
}

func carrying(nodes []Labels, key Key) []Labels {
	var holders []Labels
	for _, node := range nodes {
		if node.Has(key) {
			holders = append(holders, node)
		}
	}
	return holders
}

// Hop names a domain among its siblings. Names repeat under different parents.
type Hop struct {
	// Key differs from the level's key where the node lacks that label.
	Key   Key
	Value string
}

// Path returns the node's domain at each level. Nothing says that nodes without a label share a
// switch, so the next narrower label stands in for a missing one, and in the end the node's name.
func Path(name string, labels Labels, levels []Key) []Hop {
	path := make([]Hop, len(levels))
	hop := Hop{Value: name}
	for i, key := range slices.Backward(levels) {
		if labels.Has(key) {
			hop = Hop{key, labels[string(key)]}
		}
		path[i] = hop
	}
	return path
}
