package fabric

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Constraints are the keys that one gang names. Any may be empty.
type Constraints struct {
	Required, Preferred Key
	// SubgroupsRequire and SubgroupsPrefer have the keys of parts of the gang, such as its roles and segments.
	SubgroupsRequire, SubgroupsPrefer KeySet
}

// KeySet is a set of keys that can be compared with ==.
type KeySet string

// Keys lists the set in order.
func (s KeySet) Keys() (keys []Key) {
	for key := range strings.FieldsSeq(string(s)) {
		keys = append(keys, Key(key))
	}
	return keys
}

// With returns the set with one more key. The empty key adds nothing.
func (s KeySet) With(key Key) KeySet {
	keys := strings.Fields(string(s))
	at, found := slices.BinarySearch(keys, string(key))
	if found || key == "" {
		return s
	}
	return KeySet(strings.Join(slices.Insert(keys, at, string(key)), " "))
}

// Hard leaves out the preferences.
func (c Constraints) Hard() Constraints {
	return Constraints{Required: c.Required, SubgroupsRequire: c.SubgroupsRequire}
}

// Keys lists each key once, with those that are required first.
func (c Constraints) Keys() (keys []Key) {
	for _, key := range slices.Concat([]Key{c.Required}, c.SubgroupsRequire.Keys(), []Key{c.Preferred}, c.SubgroupsPrefer.Keys()) {
		if key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Known reports whether every key is a usual or a configured one, and so no misspelling.
func (c Constraints) Known(configured []Key) bool {
	known := slices.Concat(configured, usualKeys(), nvlinkKeys, []Key{corev1.LabelHostname})
	return !slices.ContainsFunc(c.Keys(), func(k Key) bool { return !slices.Contains(known, k) && !k.IsTier() })
}
