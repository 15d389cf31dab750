package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// MaxFaultEvents is the limit past which a faults file is refused.
const MaxFaultEvents = 1_000_000

const secondsPerDay = 24 * 60 * 60

// Fault is a time during which a server is down. End is Forever if it is never repaired.
type Fault struct {
	// Node need not be in the fleet.
	Node       NodeName
	Start, End Seconds
}

// faultEvent is an entry of the InfiniteHBD trace.
type faultEvent struct {
	Node NodeName `json:"node_id"`
	Day  *float64 `json:"event_time"`
	Type string   `json:"event_type"`

	line int
	ends bool
}

// LoadFaults reads the faults file at a path.
func LoadFaults(path string) ([]Fault, error) { return load(path, ReadFaults) }

// ReadFaults reads a JSON list of events, in any order, and returns the faults in order of their start. file names it in errors.
func ReadFaults(file string, in io.Reader) ([]Fault, error) {
	text, err := readText(file, in, textLimits{maxBytes: MaxFileBytes, jsonStart: "["})
	if err != nil {
		return nil, err
	}
	events, err := readFaultEvents(file, text)
	if err != nil {
		return nil, err
	}
	// "fault_start" sorts after "fault_end", and must come first at one moment.
	slices.SortStableFunc(events, func(a, b faultEvent) int { return cmp.Or(cmp.Compare(*a.Day, *b.Day), cmp.Compare(b.Type, a.Type)) })
	var faults []Fault
	open := map[NodeName][]int{}
	for _, event := range events {
		switch at, begun := Seconds(*event.Day*secondsPerDay), open[event.Node]; {
		case !event.ends:
			open[event.Node], faults = append(begun, len(faults)), append(faults, Fault{event.Node, at, Forever})
		case len(begun) == 0:
			return nil, &Error{File: file, Line: event.line, Err: fmt.Errorf("a fault of %.80q ends on day %v, and none has started by then", event.Node, *event.Day)}
		default:
			faults[begun[0]].End, open[event.Node] = at, begun[1:]
		}
	}
	return faults, nil
}

func readFaultEvents(file, text string) (events []faultEvent, err error) {
	decoder, line, counted := json.NewDecoder(strings.NewReader(text)), 1, 0
	// advance moves the line on to that of the next value.
	advance := func() {
		next := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], ", \t\n"))
		line, counted = line+strings.Count(text[counted:next], "\n"), next
	}
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return nil, &Error{File: file, Err: errors.New(`is not a JSON list of events such as {"node_id": "a", "event_time": 1.5, "event_type": "fault_start"}`)}
	}
	for advance(); decoder.More(); advance() {
		event := faultEvent{line: line}
		err = decoder.Decode(&event)
		if err == nil {
			err = event.check()
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "an event"), wrong.Value)
		} else if len(events) == MaxFaultEvents {
			err = fmt.Errorf("more events than the limit of %d", MaxFaultEvents)
		}
		if err != nil {
			return nil, &Error{File: file, Line: line, Err: err}
		}
		events = append(events, event)
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "]" {
		return nil, &Error{File: file, Line: line, Err: errors.New(`the file must end here, with one "]"`)}
	}
	return events, nil
}

func (e *faultEvent) check() error {
	e.Node, e.Type = NodeName(strings.TrimSpace(string(e.Node))), strings.ToLower(strings.TrimSpace(e.Type))
	e.ends = e.Type == "fault_end"
	switch {
	case e.Node == "":
		return errors.New("the event has no node_id")
	case e.Day == nil:
		return errors.New("the event has no event_time")
	case *e.Day < 0 || *e.Day > maxFaultDay:
		return fmt.Errorf("event_time is %v, and must be from 0 to %d days after the first submission", *e.Day, maxFaultDay)
	case !e.ends && e.Type != "fault_start":
		return fmt.Errorf("event_type is %.80q, and must be fault_start or fault_end", e.Type)
	}
	return nil
}

// maxFaultDay refuses most times that are in seconds.
const maxFaultDay = 10_000
