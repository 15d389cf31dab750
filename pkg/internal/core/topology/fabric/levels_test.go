package fabric

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	zone   = "topology.kubernetes.io/zone"
	spine  = "network.topology.nvidia.com/spine"
	leaf   = "network.topology.nvidia.com/leaf"
	clique = "nvidia.com/gpu.clique"
	tier   = "fabric.topograph.run/tier-"
	layer  = "topology.k8s.aws/network-node-layer-"
)

// nodes makes one node from each word, whose letters are its values of the keys. A dash is an empty value.
func nodes(words string, keys ...Key) []Labels {
	var all []Labels
	for word := range strings.FieldsSeq(words) {
		labels := Labels{}
		for i, key := range keys {
			labels[string(key)] = strings.Trim(word[i:i+1], "-")
		}
		all = append(all, labels)
	}
	return all
}

func TestLevels(t *testing.T) {
	for name, test := range map[string]struct {
		nodes      []Labels
		configured []Key
		gang       Constraints
		want       []Key
	}{
		"no labels":       {nodes: nodes("a b", "other"), want: []Key{}},
		"empty values":    {nodes: nodes("-a -b", spine, leaf), want: []Key{leaf}},
		"topograph 0.x":   {nodes: nodes("azs", leaf, zone, spine), want: []Key{zone, spine, leaf}},
		"topograph 1.x":   {nodes: nodes("abc", tier+"0", tier+"2", tier+"1"), want: []Key{tier + "2", tier + "1", tier + "0"}},
		"AWS counts down": {nodes: nodes("abc", layer+"3", layer+"1", layer+"2"), want: []Key{layer + "1", layer + "2", layer + "3"}},
		"two labellers": {
			nodes: nodes("abab", spine, leaf, layer+"2", layer+"3"),
			want:  []Key{spine, layer + "2", leaf, layer + "3"},
		},
		"cliques within leaves": {nodes: nodes("aax aay abz", spine, leaf, clique), want: []Key{spine, leaf, clique}},
		"cliques across leaves": {nodes: nodes("aax abx acy", spine, leaf, clique), want: []Key{spine, clique, leaf}},
		"a clique does not cut a required leaf": {
			nodes: nodes("ax ay by", leaf, clique), gang: Constraints{Required: leaf},
			want: []Key{leaf, clique},
		},
		"the gang's own key, across spines": {
			nodes: nodes("aap bbp", spine, leaf, "power"), gang: Constraints{Required: "power"},
			want: []Key{"power", spine, leaf},
		},
		"configured keys replace the usual ones": {
			nodes: nodes("ahrx", leaf, "hall", "rack", clique), configured: []Key{"hall", "unused", "rack"},
			want: []Key{"hall", "rack", clique},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Levels(test.nodes, test.configured, test.gang); !slices.Equal(got, test.want) {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}

func TestPathStandsInForMissingLabels(t *testing.T) {
	want := []Hop{{leaf, "a"}, {leaf, "a"}, {Value: "node"}}
	if diff := cmp.Diff(want, Path("node", Labels{leaf: "a"}, []Key{spine, leaf, clique})); diff != "" {
		t.Error(diff)
	}
}
