package workload

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// CarryOverMark has a CarryOver, as JSON. Later releases must go on reading it.
const CarryOverMark = "placement.muster.dev/carry-over"

// CarryOver is what a pod has taken over from the evicted pods that it replaces. Those are gone, so a new leader could not work it out.
type CarryOver struct {
	// Carrier is the pod that this was written on. A copy of the mark on any other pod is ignored.
	Carrier types.UID `json:"carrier"`
	// Since is its age in line.
	Since   time.Time   `json:"since,omitzero"`
	BackOff BackOff     `json:"backOff,omitzero"`
	Idle    IdlePenalty `json:"idle,omitzero"`
}

// BackOff follows failures to start.
type BackOff struct {
	Failures   int       `json:"failures"`
	RetryAt    time.Time `json:"retryAt"`
	MayEvictAt time.Time `json:"mayEvictAt"`
	Cause      string    `json:"cause"`
}

// IdlePenalty follows an eviction for idleness. The work evicts nothing meanwhile.
type IdlePenalty struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Least is how long it would have lasted without doubling.
	Least time.Duration `json:"least"`
	// Released is set if the pod may not start at all.
	Released bool `json:"released,omitempty"`
}

// On returns the text of the mark for that pod.
func (c CarryOver) On(pod types.UID) string {
	c.Carrier = pod
	text, _ := json.Marshal(c) // Strings, numbers and times of this era always encode.
	return string(text)
}

func readCarryOver(pod *corev1.Pod) *CarryOver {
	text, found := pod.Annotations[CarryOverMark]
	if !found {
		return nil
	}
	var c CarryOver
	err := json.Unmarshal([]byte(text), &c)
	if err != nil || c.Carrier != pod.UID {
		return nil
	}
	return &c
}
