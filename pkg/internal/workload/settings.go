package workload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
)

// Settings are the keys on one pod. A zero field was not set.
type Settings struct {
	Size        int
	Role        Role
	RoleSize    int
	SegmentSize int
	Topology    fabric.Constraints
}

func readKeys(pod *corev1.Pod) (GangID, Settings, error) {
	r := keyReader{pod: pod}
	gang := GangID{Namespace: pod.Namespace, Name: r.name(keys.Gang)}
	settings := Settings{
		Size:        r.count(keys.GangSize),
		Role:        Role(r.name(keys.Role)),
		RoleSize:    r.count(keys.RoleSize),
		SegmentSize: r.count(keys.SegmentSize),
		Topology: fabric.Constraints{
			Required:  r.level(keys.TopologyRequired),
			Segment:   r.level(keys.SegmentTopology),
			Preferred: r.level(keys.TopologyPreferred),
		},
	}
	if settings.RoleSize > 0 && settings.Role == "" {
		r.reject(keys.RoleSize, "it needs "+string(keys.Role)+" beside it")
	}
	if gang.Name == "" {
		gang.Name, gang.Lone = pod.Name, pod.UID
		// Starting such a pod alone would be the very thing that its owner asked us to prevent.
		if settings.Size > 1 {
			r.reject(keys.GangSize, "it needs "+string(keys.Gang)+" beside it, to name the gang")
		}
		if settings.RoleSize > 1 {
			r.reject(keys.RoleSize, "it needs "+string(keys.Gang)+" beside it, to name the gang")
		}
		settings.Size = 1
	}
	return gang, settings, r.fault
}

// keyReader returns the zero value for a key that is missing or malformed, and keeps the first fault.
type keyReader struct {
	pod   *corev1.Pod
	fault error
}

func (r *keyReader) text(key keys.Key) (string, bool) {
	text, found := key.Lookup(r.pod)
	return strings.TrimSpace(text), found
}

func (r *keyReader) reject(key keys.Key, why string) {
	if r.fault == nil {
		text, _ := key.Lookup(r.pod)
		r.fault = fmt.Errorf("%s is %.100q on pod %s: %s", key, text, r.pod.Name, why)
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
	count, err := strconv.Atoi(text)
	switch {
	case !found:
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
	if found && len(validation.IsQualifiedName(text)) > 0 {
		r.reject(key, "it must be the key of a node label")
		return ""
	}
	return fabric.Key(text)
}
