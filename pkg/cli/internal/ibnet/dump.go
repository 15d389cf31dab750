package ibnet

import (
	"regexp"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

const idPattern = `"([SHR]-[0-9a-f]{16})"`

var (
	recordLine = regexp.MustCompile(`(?i)^(?:switch|ca|rt)\s+\d+\s+` + idPattern + `\s*#\s*"(.*)"`)
	// A port may be followed by its number on the chassis, as [ext 3], and by its GUID in parentheses.
	cableLine = regexp.MustCompile(`(?i)^\[(\d+)\](?:\[ext \d+\])?\s*(?:\([0-9a-f]+\))?\s*` + idPattern + `\[(\d+)\]`)
	idLine    = regexp.MustCompile(`(?i)^(?:vendid|devid|(?:sysimg|switch|ca|rt)guid)=`)
	// The headings are those of --grouping.
	remark = regexp.MustCompile(`(?i)^(?:#|chassis \d|non-chassis nodes|hostname:)`)
)

// id is a device's kind and GUID, such as S-0002c90300001234.
type id string

func parseID(text string) id { return id(strings.ToUpper(text[:1]) + strings.ToLower(text[1:])) }

func (i id) isSwitch() bool  { return i[0] == 'S' }
func (i id) isAdapter() bool { return i[0] == 'H' }

type record struct {
	line        int
	id          id
	description string
}

type port struct {
	device id
	number string
}

// cable is as one of its ends lists it. A whole dump has each cable twice.
type cable struct {
	line     int
	from, to port
}

type dump struct {
	records []record
	cables  []cable
}

func parse(lines []capture.Line) (*dump, error) {
	d, recorded := &dump{}, map[id]int{}
	var current id
	for _, l := range lines {
		text := trimmed(l)
		if match := cableLine.FindStringSubmatch(text); match != nil {
			if current == "" {
				return nil, capture.Faultf(l.Number, "a cable with no Switch or Ca line above it")
			}
			d.cables = append(d.cables, cable{l.Number, port{current, match[1]}, port{parseID(match[2]), match[3]}})
		} else if match := recordLine.FindStringSubmatch(text); match != nil {
			current = parseID(match[1])
			if recorded[current] > 0 {
				return nil, capture.Faultf(l.Number, "%s already has a record, on line %d", current, recorded[current])
			}
			recorded[current] = l.Number
			d.records = append(d.records, record{l.Number, current, strings.TrimSpace(match[2])})
		} else if idLine.MatchString(text) {
			current = ""
		} else if !remark.MatchString(text) {
			cause := "is not a line of ibnetdiscover's output"
			if l == lines[len(lines)-1] {
				cause += "; the dump may be cut off"
			}
			return nil, capture.Faultf(l.Number, "%.60q %s", text, cause)
		}
	}
	last := lines[len(lines)-1].Number
	if current == "" || len(d.cables) == 0 {
		return nil, capture.Faultf(last, "the dump ends within a record, so it seems cut off")
	}
	return d, d.checkCables(recorded, last)
}

func trimmed(l capture.Line) string {
	return strings.TrimSpace(strings.ReplaceAll(l.Text, "\u00a0", " "))
}

// checkCables is what finds lost lines, since a dump has no mark at its end.
func (d *dump) checkCables(recorded map[id]int, lastLine int) error {
	byPort := map[port]cable{}
	for _, c := range d.cables {
		if earlier, found := byPort[c.from]; found {
			return capture.Faultf(c.line, "port %s of %s already has a cable, on line %d", c.from.number, c.from.device, earlier.line)
		}
		byPort[c.from] = c
	}
	for _, c := range d.cables {
		switch peer := c.to.device; {
		case recorded[peer] == 0:
			return capture.Faultf(c.line, "the cable leads to %s, which has no record; the dump ends on line %d and may be cut off", peer, lastLine)
		case byPort[c.to].to != c.from:
			return capture.Faultf(c.line, "the cable leads to port %s of %s, whose record on line %d lacks it; the dump is cut off or damaged",
				c.to.number, peer, recorded[peer])
		}
	}
	return nil
}
