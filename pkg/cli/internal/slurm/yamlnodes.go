package slurm

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// The file is read as yaml.Nodes, which keep their line numbers, and the spelling of a name such as 007.

// fields gives the values of a mapping by their keys, in lower case. It refuses a key that is not allowed.
func fields(mapping *yaml.Node, allowed ...string) (map[string]*yaml.Node, error) {
	expected := strings.Join(allowed, ", ")
	if mapping.Kind != yaml.MappingNode {
		return nil, capture.Faultf(mapping.Line, "expected the keys %s here", expected)
	}
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		name := strings.ToLower(pair[0].Value)
		switch {
		case values[name] != nil:
			return nil, capture.Faultf(pair[0].Line, "the key %.40q is repeated", pair[0].Value)
		case !slices.Contains(allowed, name):
			return nil, capture.Faultf(pair[0].Line, "the key %.40q is none of %s", pair[0].Value, expected)
		}
		values[name] = cmp.Or(pair[1].Alias, pair[1])
	}
	return values, nil
}

func nameIn(mapping *yaml.Node, values map[string]*yaml.Node, key string) (string, error) {
	if values[key] == nil || values[key].Value == "" {
		return "", capture.Faultf(mapping.Line, "this item needs a name, as in '%s: NAME'", key)
	}
	return values[key].Value, nil
}

// items takes a single value for a list of one, and a missing value for an empty list.
func items(list *yaml.Node) []*yaml.Node {
	switch {
	case list == nil || list.Tag == "!!null":
		return nil
	case list.Kind != yaml.SequenceNode:
		return []*yaml.Node{list}
	}
	var all []*yaml.Node
	for _, item := range list.Content {
		all = append(all, cmp.Or(item.Alias, item))
	}
	return all
}

// commaList joins the words of a value, or of a list of values, as a topology.conf would.
func commaList(list *yaml.Node) (string, error) {
	var words []string
	for _, item := range items(list) {
		if item.Kind != yaml.ScalarNode {
			return "", capture.Faultf(item.Line, "expected a plain value, or a list of them")
		}
		words = append(words, strings.Fields(strings.ReplaceAll(item.Value, ", ", ","))...)
		if len(words) > MaxNames {
			return "", capture.Faultf(item.Line, "this list %v", errTooMany)
		}
	}
	return strings.Join(words, ","), nil
}
