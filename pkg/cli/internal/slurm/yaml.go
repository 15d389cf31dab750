package slurm

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// Slurm wants the key topology first, but Helm and yq sort the keys.
var firstYAMLKey = regexp.MustCompile(`(?i)^[\s\x{a0}]*[-\[][\s\x{a0}{]*"?(topology|cluster_default|block|tree|flat|ring|torus3d)"?\s*:`)

// endOfPaste matches the shell's next prompt, or the end of a Markdown block.
var endOfPaste = regexp.MustCompile("^(```|[^\\s-].*[$#%>]|[$%>])\\s*$")

// StartsYAML reports whether the line can be the first of a topology.yaml.
func StartsYAML(l capture.Line) bool { return firstYAMLKey.MatchString(l.Text) }

// ReadYAML takes the lines from the first that StartsYAML. It reads the topology with the given name, or else the default.
func ReadYAML(lines []capture.Line, name string) (*network.Network, error) {
	for len(lines) > 1 && endOfPaste.MatchString(lines[len(lines)-1].Text) {
		lines = lines[:len(lines)-1]
	}
	all, err := readTopologies(lines)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(all, name)
	if err != nil {
		return nil, err
	}
	entries, err := chosen.entries()
	if err != nil {
		return nil, err
	}
	n, err := build(entries)
	if err == nil && name == "" {
		others := slices.DeleteFunc(importable(all), func(other string) bool { return other == chosen.name })
		network.Warn(n, fmt.Sprintf("read the topology %q, and left out these, which --topology can name", chosen.name), others)
	}
	return n, err
}

// topology is one item of the file. Only a tree or a block topology has a body.
type topology struct {
	line      int
	name      string
	isDefault bool
	kind      string
	body      *yaml.Node
}

func readTopologies(lines []capture.Line) ([]topology, error) {
	// Blank lines are put back, so that the parser's line numbers are the file's.
	var text strings.Builder
	for number, i := 1, 0; i < len(lines); number++ {
		if lines[i].Number == number {
			text.WriteString(strings.ReplaceAll(lines[i].Text, "\u00a0", " "))
			i++
		}
		text.WriteByte('\n')
	}
	var all []topology
	for documents := yaml.NewDecoder(strings.NewReader(text.String())); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		for _, item := range items(document.Content[0]) {
			t, err := readTopology(item)
			if err != nil {
				return nil, err
			}
			earlier := slices.IndexFunc(all, func(other topology) bool { return other.name == t.name })
			if earlier >= 0 {
				return nil, capture.Faultf(t.line, "the topology %.40q is already defined on line %d", t.name, all[earlier].line)
			}
			all = append(all, t)
		}
	}
}

func readTopology(item *yaml.Node) (topology, error) {
	kinds := []string{"tree", "block", "flat", "ring", "torus3d"}
	values, err := fields(item, append([]string{"topology", "cluster_default", "enable_one_node_select"}, kinds...)...)
	if err != nil {
		return topology{}, err
	}
	t := topology{line: item.Line}
	t.name, err = nameIn(item, values, "topology")
	if err != nil {
		return t, err
	}
	if value := values["cluster_default"]; value != nil {
		err := value.Decode(&t.isDefault)
		if err != nil {
			return t, capture.Faultf(value.Line, "cluster_default is %.40q, which is neither true nor false", value.Value)
		}
	}
	stated := slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return values[kind] == nil || strings.EqualFold(values[kind].Value, "false") })
	if len(stated) != 1 {
		return t, capture.Faultf(t.line, "the topology %.40q needs exactly one of %s", t.name, strings.Join(kinds, ", "))
	}
	t.kind = stated[0]
	if t.kind == "tree" || t.kind == "block" {
		t.body = values[t.kind]
	}
	return t, nil
}

func importable(all []topology) []string {
	var names []string
	for _, t := range all {
		if t.body != nil {
			names = append(names, t.name)
		}
	}
	return names
}

// choose follows Slurm, whose default is the first that says so. If that one has no levels, a single one that has is meant.
func choose(all []topology, name string) (topology, error) {
	names := importable(all)
	byDefault := slices.IndexFunc(all, func(t topology) bool { return t.isDefault })
	switch {
	case len(names) == 0:
		return topology{}, errors.New("no topology is a tree or has blocks, so the file gives no levels")
	case name == "" && byDefault >= 0 && all[byDefault].body != nil:
		return all[byDefault], nil
	case name == "" && len(names) > 1:
		return topology{}, fmt.Errorf("no tree or block topology is the cluster's default; choose one of %.40q with --topology", names)
	case name == "":
		name = names[0]
	case !slices.Contains(names, name):
		return topology{}, fmt.Errorf("no tree or block topology is named %.40q; there are %.40q", name, names)
	}
	return all[slices.IndexFunc(all, func(t topology) bool { return t.name == name })], nil
}

// entries gives the lines that a topology.conf would have.
func (t topology) entries() ([]entry, error) {
	bodyKeys, itemKeys, kind := []string{"switches"}, []string{"switch", "nodes", "children"}, switchName
	if t.kind == "block" {
		bodyKeys, itemKeys, kind = []string{"blocks", "block_sizes"}, []string{"block", "nodes"}, blockName
	}
	body, err := fields(t.body, bodyKeys...)
	if err != nil {
		return nil, err
	}
	var entries []entry
	var names nameCount
	for _, item := range items(body[bodyKeys[0]]) {
		e, err := readItem(item, kind, itemKeys)
		if err == nil {
			err = names.add(e)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 {
		return nil, capture.Faultf(t.line, "the topology %.40q has no %s", t.name, bodyKeys[0])
	}
	sizes, err := commaList(body["block_sizes"])
	if sizes != "" {
		entries = append(entries, entry{line: body["block_sizes"].Line, kind: blockSizes, name: sizes})
	}
	return entries, err
}

// readItem reads one switch or block. The first of the keys names it.
func readItem(item *yaml.Node, kind key, keys []string) (entry, error) {
	e := entry{line: item.Line, kind: kind, lists: map[key]hostlist{}}
	values, err := fields(item, keys...)
	if err != nil {
		return e, err
	}
	e.name, err = nameIn(item, values, keys[0])
	if err != nil {
		return e, err
	}
	meaning := map[string]key{"nodes": nodes, "children": switches}
	for _, name := range keys[1:] {
		text, err := commaList(values[name])
		if err != nil {
			return e, err
		}
		e.lists[meaning[name]], err = parseHostlist(text)
		if err != nil {
			return e, capture.Faultf(values[name].Line, "%s %v", name, err)
		}
	}
	return e, nil
}
