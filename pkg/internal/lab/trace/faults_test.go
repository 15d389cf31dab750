package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFaultsArePairedWhateverTheirOrder(t *testing.T) {
	got, err := ReadFaults("f", strings.NewReader("\ufeff"+strings.ReplaceAll(`[
		{"node_id": "a", "event_time": 3, "event_type": "fault_end"},
		{"node_id": "b", "event_time": 0.5, "event_type": "fault_end"},
		{"node_id": "b", "event_time": 0.5, "event_type": "FAULT_START", "fault_type": {"Class": "GPU"}},
		{"node_id": "a", "event_time": 1, "event_type": "fault_start"},
		{"node_id": "a", "event_time": 2, "event_type": "fault_start"}
	]`, "\n", "\r\n")))
	if diff := cmp.Diff([]Fault{{"b", 43200, 43200}, {"a", 86400, 259200}, {"a", 172800, Forever}}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestABadFaultIsNamedByItsLine(t *testing.T) {
	const good = "[\n" + `{"node_id": "a", "event_time": 1, "event_type": "fault_start"},` + "\n"
	for text, want := range map[string]string{
		"node,day\n": "f: is not a JSON list",
		good + `{"node_id": "b", "event_time": 2, "event_type": "fault_end"}]`:     `f, line 3: a fault of "b" ends on day 2, and none has started`,
		good + `{"node_id": "a", "event_time": "2", "event_type": "fault_end"}]`:   "f, line 3: event_time cannot be a JSON string",
		good + `{"node_id": "a", "event_time": 86400, "event_type": "fault_end"}]`: "f, line 3: event_time is 86400, and must be from 0 to 10000 days",
		good + `{"node_id": "a", "event_time": 2, "event_type": "reboot"}]`:        `f, line 3: event_type is "reboot"`,
		good + `{"node_id": "a", "event_type": "fault_end"}]`:                      "f, line 3: the event has no event_time",
		good + `{"event_time": 2}]`:                                                "f, line 3: the event has no node_id",
		good + `{"node_id": `:                                                      "f, line 3: unexpected EOF",
		good + "]":                                                                 "f, line 3: invalid character ']'",
		"[]\n[]":                                                                   "f, line 1: the file must end here",
	} {
		if _, err := ReadFaults("f", strings.NewReader(text)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: the error is %v, and not %s", text, err, want)
		}
	}
}
