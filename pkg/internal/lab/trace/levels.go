package trace

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// key is the header as a label.
func (l Level) key() string { return strings.ReplaceAll(strings.ToLower(string(l)), " ", "-") }

// usual reports whether the header is a label that the scheduler knows.
func (l Level) usual() bool {
	return len(fabric.Levels([]fabric.Labels{{l.key(): "any"}}, nil, fabric.Constraints{})) > 0
}

// countsGPUs reports whether a level looks like a gpus column under another name. A usual label, such as
// nvidia.com/gpu.clique, is meant as a level whatever it holds.
func (f *Fleet) countsGPUs(level int, separator rune) (numbers bool) {
	if !strings.Contains(f.Levels[level].key(), "gpu") || f.Levels[level].usual() {
		return false
	}
	for i := range f.Nodes {
		if cell := f.Nodes[i].Domains[level]; cell != "" {
			if _, err := parseNumber(cell, separator); errors.Is(err, errNotNumber) {
				return false
			}
			numbers = true
		}
	}
	return numbers
}

// looksWider reports whether a level groups the domains of the one before it, and divides none of them.
func (f *Fleet) looksWider(level int) bool {
	parents, distinct := map[string]string{}, sets.New[string]()
	for i := range f.Nodes {
		before, own := f.Nodes[i].Domains[level-1], f.Nodes[i].Domains[level]
		if before == "" || own == "" {
			continue
		}
		if parent, found := parents[before]; found && parent != own {
			return false
		}
		parents[before] = own
		distinct.Insert(own)
	}
	return distinct.Len() < len(parents)
}

var fabricWord = regexp.MustCompile(`(?i)(^|[/._-])(core|spine|leaf|rack|block|switch)$`)

// FabricLabels gives the fabric of a kubectl listing: the labels that the scheduler takes as levels, widest first, and
// others that are named like one, which count only for a job that names them.
func (f *Fleet) FabricLabels() (usual, others []string) {
	labels, named := make([]fabric.Labels, len(f.Nodes)), sets.New[string]()
	for i := range f.Nodes {
		labels[i] = f.Nodes[i].Labels
	}
	for _, key := range fabric.Levels(labels, nil, fabric.Constraints{}) {
		usual = append(usual, string(key))
	}
	for key := range f.labelKeys() {
		if fabricWord.MatchString(key) {
			named.Insert(key)
		}
	}
	return usual, sets.List(named.Delete(usual...))
}

func (f *Fleet) labelKeys() sets.Set[string] {
	found := sets.New[string]()
	for i := range f.Nodes {
		for key, value := range f.Nodes[i].Labels {
			if value != "" {
				found.Insert(key)
			}
		}
	}
	return found
}

// levelNames are what a job's topology cells may say.
type levelNames struct {
	fleet *Fleet
	// labels are those that the nodes will have in the cluster.
	labels sets.Set[string]
}

func newLevelNames(fleet *Fleet) levelNames {
	labels, tier := fleet.labelKeys().Insert(v1.LabelHostname, v1.LabelOSStable), 0
	if len(fleet.Products()) > 0 {
		labels.Insert(currency.ProductLabel)
	}
	for i := range fleet.Nodes {
		if machine, hasGPUs := fleet.Nodes[i].Machine(); hasGPUs && !fleet.Nodes[i].Listed {
			labels.Insert(slices.Collect(maps.Keys(machine.Labels()))...)
		}
	}
	for _, level := range fleet.Levels {
		labels.Insert(level.key())
		if !level.usual() {
			labels.Insert("fabric.topograph.run/tier-" + strconv.Itoa(tier))
			tier++
		}
	}
	return levelNames{fleet, labels}
}

// LevelKeys are the keys whose values name levels.
var LevelKeys = []keys.Key{keys.TopologyRequired, keys.TopologyPreferred, keys.RoleTopologyRequired, keys.RoleTopologyPreferred, keys.SegmentTopology}

const fieldSegmentTopology = field(keys.SegmentTopology)

// List splits the value of a key that may list several levels or sizes.
func List(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if text != "" {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

// segmentSizes reads the list that goes with a list of levels.
func (r *row) segmentSizes() string {
	sizes := List(r.text(field(keys.SegmentSize)))
	malformed := func(text string) bool {
		size, err := strconv.Atoi(text)
		return err != nil || size < 1 || size > keys.MaxGangSize
	}
	if len(sizes) != len(List(r.text(fieldSegmentTopology))) || slices.ContainsFunc(sizes, malformed) {
		r.refuse(field(keys.SegmentSize), "must list a number of pods for each level of segment-topology")
	}
	return strings.Join(sizes, ",")
}

func (n levelNames) unknown(name string) bool {
	return !n.labels.Has(name) && !slices.ContainsFunc(n.fleet.Levels, func(l Level) bool {
		return strings.EqualFold(name, string(l)) || strings.EqualFold(name, path.Base(string(l)))
	})
}

func (n levelNames) check(r *row) {
	for _, key := range LevelKeys {
		names := List(r.text(field(key)))
		if len(names) > 1 && key != keys.SegmentTopology {
			r.refuse(field(key), "may name only one level")
		}
		unknown := slices.IndexFunc(names, n.unknown)
		if unknown < 0 {
			continue
		}
		valid := slices.Concat(n.fleet.FabricLabels())
		for _, level := range n.fleet.Levels {
			valid = append(valid, string(level))
		}
		hint := "the nodes have no levels"
		if len(valid) > 0 {
			hint = "the levels are " + strings.Join(valid, ", ")
		}
		fault := "is neither a level nor a label of any node; " + hint
		if len(names) > 1 {
			fault = "has " + strconv.Quote(names[unknown]) + ", which " + fault
		}
		r.refuse(field(key), fault)
	}
}
