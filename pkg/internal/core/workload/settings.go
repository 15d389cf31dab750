package workload

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Terms are a pod's place in its gang. Those of a pod that Muster has bound come from its marks, with
// the whole gang's spec, so neither an edit nor the loss of the members that set a key changes them.
type Terms struct {
	// GangName is empty for a pod that is a gang by itself.
	GangName string `json:"gang,omitempty"`
	Scope    Scope  `json:"scope,omitempty"`
	Role     Role   `json:"role,omitempty"`
	// Backfilled is set on a pod that was let into room reserved for another gang.
	Backfilled bool      `json:"guest,omitempty"`
	Exemption  Exemption `json:"exempt,omitempty"`
	// OwnRoleTopology is set if the pod itself has keys.RoleTopologyRequired, and not just its owner.
	OwnRoleTopology bool `json:"ownRoleTopology,omitempty"`
	// Subgroups are those that the pod is in, outermost first.
	Subgroups []Subgroup `json:"subgroups,omitempty"`
	Spec
}

func readKeys(pod *corev1.Pod, d Derivation) (Terms, error) {
	r := keyReader{pod: pod, derived: d.Keys, fault: d.Fault}
	terms := Terms{
		GangName:  r.name(keys.Gang),
		Scope:     d.Scope,
		Subgroups: d.Subgroups,
		Role:      Role(r.name(keys.Role)),
		Spec: Spec{
			Size:              r.count(keys.GangSize),
			Links:             either(&r, keys.GPULinks, LinksRequired, LinksPreferred),
			Queue:             quota.Name(r.name(keys.Queue)),
			Preemptible:       either(&r, keys.Preemptible, Freely, Never),
			Runtime:           r.duration(keys.Runtime, maxRuntime),
			CheckpointTimeout: r.duration(keys.CheckpointTimeout, maxCheckpointTimeout),
			ReadyTimeout:      r.duration(keys.ReadyTimeout, MaxReadyTimeout),
			TimeLimit:         r.timeLimit(),
			User:              quota.User(r.name(keys.User)),
		},
	}
	r.readTopology(&terms)
	if pod.Spec.NodeName == "" {
		r.rejectUnknown()
		if _, wellFormed := readSaved(pod); !wellFormed {
			r.reject(keys.CheckpointSaved, "it must be a time, in RFC 3339 or Unix seconds")
		}
	}
	roleSize := r.count(keys.RoleSize)
	if roleSize > 0 {
		terms.RoleSizes = map[Role]int{terms.Role: roleSize}
		if terms.Role == "" {
			r.reject(keys.RoleSize, "it needs "+string(keys.Role)+" beside it")
		}
	}
	if terms.GangName == "" {
		// Starting such a pod alone would be the very thing that its owner asked us to prevent.
		if terms.Size > 1 {
			r.reject(keys.GangSize, "it needs "+string(keys.Gang)+" beside it, to name the gang")
		}
		if roleSize > 1 {
			r.reject(keys.RoleSize, "it needs "+string(keys.Gang)+" beside it, to name the gang")
		}
		terms.Size = 1
	}
	return terms, r.fault
}

// keyReader returns the zero value for a key that is missing or malformed, and keeps the first fault.
type keyReader struct {
	pod     *corev1.Pod
	derived map[keys.Key]string
	fault   error
}

func (r *keyReader) lookup(key keys.Key) (string, bool) {
	if text, found := r.derived[key]; found {
		return text, text != ""
	}
	return key.Lookup(r.pod)
}

func (r *keyReader) text(key keys.Key) (string, bool) {
	text, found := r.lookup(key)
	return strings.TrimSpace(text), found
}

func (r *keyReader) reject(key keys.Key, why string) {
	if r.fault == nil {
		text, _ := r.lookup(key)
		where := "on"
		if own, _ := key.Lookup(r.pod); own != text {
			where = "on the owner or group of"
		}
		r.fault = fmt.Errorf("%s is %.100q %s pod %s: %s", key, text, where, r.pod.Name, why)
	}
}

// known has every key that a pod may carry.
var known = []keys.Key{
	keys.Gang, keys.GangSize, keys.Role, keys.RoleSize, keys.TopologyRequired, keys.TopologyPreferred, keys.SegmentSize, keys.SegmentTopology,
	keys.GPULinks, keys.Queue, keys.Runtime, keys.Preemptible, keys.CheckpointTimeout, keys.CheckpointBy, keys.CheckpointDone,
	keys.LatePods, keys.LateRequests, keys.ReadyTimeout, keys.TopologySplit, keys.TopologyExempt, keys.RoleTopologyRequired, keys.RoleTopologyPreferred,
	keys.User, keys.TimeLimit, keys.CheckpointSaved,
}

// rejectUnknown catches a misspelt key, which would otherwise drop a guarantee in silence.
func (r *keyReader) rejectUnknown() {
	var unknown []string
	for _, entries := range []map[string]string{r.pod.Annotations, r.pod.Labels} {
		for key := range entries {
			if strings.HasPrefix(key, keys.Prefix) && !slices.Contains(known, keys.Key(key)) {
				unknown = append(unknown, key)
			}
		}
	}
	for key := range r.derived {
		if !slices.Contains(known, key) {
			unknown = append(unknown, string(key))
		}
	}
	if len(unknown) > 0 {
		r.reject(keys.Key(slices.Min(unknown)), "there is no such key")
	}
}

func (r *keyReader) name(key keys.Key) string {
	text, found := r.text(key)
	if found && (text == "" || len(text) > validation.DNS1123SubdomainMaxLength || strings.ContainsFunc(text, unicode.IsControl)) {
		r.reject(key, fmt.Sprintf("it must be a name of 1 to %d characters on one line", validation.DNS1123SubdomainMaxLength))
		return ""
	}
	return text
}

func (r *keyReader) count(key keys.Key) int {
	text, found := r.text(key)
	if !found {
		return 0
	}
	return r.parseCount(key, text)
}

func (r *keyReader) parseCount(key keys.Key, text string) int {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	switch {
	case count > keys.MaxGangSize && (err == nil || errors.Is(err, strconv.ErrRange)):
		r.reject(key, fmt.Sprintf("a gang may have at most %d pods", keys.MaxGangSize))
	case err != nil || count < 1:
		r.reject(key, fmt.Sprintf("it must be a whole number from 1 to %d", keys.MaxGangSize))
	default:
		return count
	}
	return 0
}

func (r *keyReader) level(key keys.Key) fabric.Key {
	text, found := r.text(key)
	if !found {
		return ""
	}
	return r.parseLevel(key, text)
}

func (r *keyReader) parseLevel(key keys.Key, text string) fabric.Key {
	text = strings.TrimSpace(text)
	if len(validation.IsQualifiedName(text)) > 0 {
		r.reject(key, "it must be the key of a node label")
		return ""
	}
	return fabric.Key(text)
}

func either[T ~string](r *keyReader, key keys.Key, one, other T) T {
	text, found := r.text(key)
	value := T(strings.ToLower(text))
	if found && value != one && value != other {
		r.reject(key, fmt.Sprintf("it must be %q or %q", one, other))
		return ""
	}
	return value
}

const (
	maxRuntime           = 10_000 * time.Hour
	maxCheckpointTimeout = 24 * time.Hour
	// MaxReadyTimeout bounds the key and the argument alike.
	MaxReadyTimeout = 7 * 24 * time.Hour
)

// duration takes a bare number for seconds, as activeDeadlineSeconds does.
func (r *keyReader) duration(key keys.Key, most time.Duration) metav1.Duration {
	text, found := r.text(key)
	if !found {
		return metav1.Duration{}
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > most {
		r.reject(key, fmt.Sprintf("it must be a duration such as 90s or 1h30m, of at most %.0fh", most.Hours()))
		return metav1.Duration{}
	}
	return metav1.Duration{Duration: duration}
}

// timeLimit refuses what could stop work sooner than its owner meant. Zero is no limit to some, and a bare number is minutes to Slurm.
func (r *keyReader) timeLimit() metav1.Duration {
	limit := r.duration(keys.TimeLimit, maxRuntime)
	text, found := r.text(keys.TimeLimit)
	_, err := strconv.ParseFloat(text, 64)
	switch {
	case found && limit.Duration < time.Second:
		r.reject(keys.TimeLimit, "it must be at least 1s; leave it out for the queue's default")
	case err == nil:
		r.reject(keys.TimeLimit, fmt.Sprintf("it needs a unit, as in %[1]ss or %[1]sm", text))
	default:
		return limit
	}
	return metav1.Duration{}
}
