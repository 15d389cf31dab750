package slurm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// key is spelt as in Slurm's manual.
type key string

const (
	switchName key = "SwitchName"
	blockName  key = "BlockName"
	blockSizes key = "BlockSizes"
	nodes      key = "Nodes"
	switches   key = "Switches"
	linkSpeed  key = "LinkSpeed"
)

// followers gives the keys that may start a line, and those that may follow each.
var followers = map[key][]key{switchName: {nodes, switches, linkSpeed}, blockName: {nodes}, blockSizes: nil}

var setting = regexp.MustCompile(`^(\w+)\s*=\s*(?:"([^"]*)"|([^\s"=]*))(?:\s+|$)`)

// entry is one line of a topology.conf with its continuations, or one item of a topology.yaml.
type entry struct {
	line int
	// kind is the first key, and name its value.
	kind  key
	name  string
	lists map[key]hostlist
}

func uncommented(text string) string {
	text, _, _ = strings.Cut(text, "#")
	return strings.TrimRight(strings.ReplaceAll(text, "\u00a0", " "), " \t")
}

// nameCount counts the names of a whole file before any list is expanded.
type nameCount int

func (c *nameCount) add(e entry) error {
	*c += nameCount(e.lists[nodes].count() + e.lists[switches].count())
	if *c > MaxNames {
		return capture.Faultf(e.line, "this list %v", errTooMany)
	}
	return nil
}

func readEntries(lines []capture.Line) ([]entry, error) {
	var entries []entry
	var names nameCount
	for len(lines) > 0 {
		number := lines[0].Number
		text, rest, err := joinContinued(lines)
		if err != nil {
			return nil, err
		}
		lines = rest
		if text == "" {
			continue
		}
		e, err := parseEntry(number, text)
		if err == nil {
			err = names.add(e)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func joinContinued(lines []capture.Line) (text string, rest []capture.Line, err error) {
	var joined strings.Builder
	for i, l := range lines {
		part, continues := strings.CutSuffix(uncommented(l.Text), `\`)
		if strings.HasSuffix(joined.String(), ",") {
			part = strings.TrimLeft(part, " \t")
		}
		joined.WriteString(part)
		if !continues {
			return strings.TrimSpace(joined.String()), lines[i+1:], nil
		}
	}
	return "", nil, capture.Faultf(lines[len(lines)-1].Number, `the last line ends in \, so the file seems cut off`)
}

func parseEntry(line int, text string) (entry, error) {
	e := entry{line: line, lists: map[key]hostlist{}}
	if strings.EqualFold(strings.Fields(text)[0], "include") {
		return e, capture.Faultf(line, "Include is not followed; put the lines of that file here")
	}
	for allowed := []key{switchName, blockName, blockSizes}; text != ""; {
		match := setting.FindStringSubmatch(text)
		if match == nil {
			return e, capture.Faultf(line, "%.40q is not of the form Key=value", text)
		}
		at := slices.IndexFunc(allowed, func(k key) bool { return strings.EqualFold(string(k), match[1]) })
		value := match[2] + match[3]
		switch {
		case at < 0 && e.kind == "":
			return e, capture.Faultf(line, "a line starts with SwitchName, BlockName or BlockSizes, not %.40q", match[1])
		case at < 0:
			return e, capture.Faultf(line, "the key %.40q is repeated, or does not go with %s", match[1], e.kind)
		case value == "":
			return e, capture.Faultf(line, "%s has no value", allowed[at])
		}
		k := allowed[at]
		text, allowed = text[len(match[0]):], slices.Delete(allowed, at, at+1)
		switch k {
		case nodes, switches:
			list, err := parseHostlist(strings.Join(strings.Fields(value), ","))
			if err != nil {
				return e, capture.Faultf(line, "%s %v", k, err)
			}
			e.lists[k] = list
		case switchName, blockName, blockSizes:
			e.kind, e.name, allowed = k, value, slices.Clone(followers[k])
		}
	}
	return e, nil
}
