package simulate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/pkg/internal/textfile"
)

const maxBoundsBytes = 1 << 20

type side string

const (
	floor   side = "min"
	ceiling side = "max"
)

// bound is one limit on what a path of keys leads to in the output of -o json.
type bound struct {
	// source is the file and the line.
	source string
	path   []string
	side   side
	limit  float64
}

type bounds []bound

// loadBounds reads a bounds file. An empty path gives none.
func loadBounds(file string) (bounds, error) {
	if file == "" {
		return nil, nil
	}
	text, err := textfile.ReadFile(file, maxBoundsBytes)
	if err != nil {
		return nil, err
	}
	var all bounds
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && len(all) == 0:
			return nil, fmt.Errorf("%s: has no bounds, so every run would pass", file)
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %w", file, err)
		case document.Content[0].Tag == "!!null":
			continue
		}
		if err := all.read(file, nil, document.Content[0]); err != nil {
			return nil, err
		}
	}
}

// read adds the bounds under one node. A limit is told by its value, not by its key, since a queue may be named max.
func (all *bounds) read(file string, path []string, node *yaml.Node) error {
	at := func(n *yaml.Node) string { return fmt.Sprintf("%s, line %d", file, n.Line) }
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 {
		return fmt.Errorf("%s: expected a figure with its min or max, such as `goodput: {min: 99}`", at(node))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		b := bound{source: at(key), path: path, side: side(strings.ToLower(key.Value))}
		if value.Kind != yaml.ScalarNode || len(path) == 0 {
			if err := all.read(file, append(slices.Clip(path), key.Value), value); err != nil {
				return err
			}
			continue
		}
		var err error
		b.limit, err = strconv.ParseFloat(value.Value, 64)
		switch {
		case b.side != floor && b.side != ceiling:
			return fmt.Errorf("%s: %s has %q, where `min: NUMBER` or `max: NUMBER` belongs", b.source, b.name(), key.Value)
		case err != nil || math.IsNaN(b.limit):
			return fmt.Errorf("%s: the %s of %s is %.40q, and must be a plain number, such as 2.5", b.source, b.side, b.name(), value.Value)
		}
		*all = append(*all, b)
	}
	return nil
}

func (b bound) name() string { return strings.Join(b.path, ".") }

// check names every figure that is out of bounds. It goes by the JSON, so that whatever -o json gives can have a bound.
func (all bounds) check(figures any) error {
	text, err := json.Marshal(figures)
	if err != nil {
		return err
	}
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		return err
	}
	var faults []error
	for _, b := range all {
		faults = append(faults, b.check(root, 0))
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("the bounds are not met:\n%w", err)
	}
	return nil
}

// check judges the JSON value that the first keys of the path lead to.
func (b bound) check(value any, depth int) error {
	group, isGroup := value.(map[string]any)
	keys := slices.Sorted(maps.Keys(group))
	if depth < len(b.path) {
		next, found := group[b.path[depth]]
		switch {
		case found:
			return b.check(next, depth+1)
		case len(keys) == 0:
			return fmt.Errorf("%s: there is no figure %s", b.source, b.name())
		}
		return fmt.Errorf("%s: there is no figure %s; in place of %q there are %s", b.source, b.name(), b.path[depth], strings.Join(keys, ", "))
	}
	if list, isList := value.([]any); isList {
		value = float64(len(list))
	}
	number, isNumber := value.(float64)
	switch {
	case len(keys) > 0:
		var faults []error
		for _, key := range keys {
			each := b
			each.path = append(slices.Clip(b.path), key)
			faults = append(faults, each.check(group[key], depth+1))
		}
		return errors.Join(faults...)
	case value == nil || isGroup:
		return fmt.Errorf("%s: this trace gives no ground for %s", b.source, b.name())
	case !isNumber:
		return fmt.Errorf("%s: %s is not a number", b.source, b.name())
	case b.side == floor && number < b.limit:
		return fmt.Errorf("%s: %s is %v, below its min of %v", b.source, b.name(), number, b.limit)
	case b.side == ceiling && number > b.limit:
		return fmt.Errorf("%s: %s is %v, above its max of %v", b.source, b.name(), number, b.limit)
	}
	return nil
}
