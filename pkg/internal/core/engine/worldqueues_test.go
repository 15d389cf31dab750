package engine

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func (w *world) set(events ...event.Event) {
	w.settings, w.events = append(w.settings, events...), append(w.events, events...)
}

// setQueue declares a queue, from the entries of its spec in YAML.
func (w *world) setQueue(name, spec string) {
	queue := v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: w.statuses[quota.Name(name)]}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &queue.Spec); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.set(event.QueueSet{Spec: quota.Read(&queue)})
	w.queueSpecs[quota.Name(name)] = queue.Spec
}

// storedSettings gives each queue that has a budget its last status, from which a new leader goes on counting.
func (w *world) storedSettings() []event.Event {
	settings := slices.Clone(w.settings)
	for i, setting := range settings {
		if set, isQueue := setting.(event.QueueSet); isQueue && w.queueSpecs[set.Spec.Name].Budget != nil {
			name := set.Spec.Name
			settings[i] = event.QueueSet{Spec: quota.Read(&v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: string(name)}, Spec: w.queueSpecs[name], Status: w.statuses[name]})}
		}
	}
	return settings
}

func (w *world) restart(options policy.Options) {
	w.options = options
	w.crash()
}

func (w *world) setNotice(pod *corev1.Pod, by time.Time) {
	if pod == nil {
		return
	}
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == reasons.Evicting })
	delete(pod.Annotations, string(keys.CheckpointBy))
	if !by.IsZero() {
		pod.Annotations[string(keys.CheckpointBy)] = by.Format(time.RFC3339)
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: reasons.Evicting, Status: corev1.ConditionTrue, LastProbeTime: metav1.NewTime(by)})
	}
	w.announce(pod)
}

func (w *world) answer(pods ...string) {
	for _, name := range pods {
		w.pods[name].Annotations[string(keys.CheckpointDone)] = "true"
		w.announce(w.pods[name])
	}
	w.run(0)
}

func (w *world) evict(a action.Evict) {
	if w.onEvict != nil {
		w.onEvict(a)
	}
	for _, eviction := range a.Evictions {
		w.evictions = append(w.evictions, eviction)
		for _, victim := range eviction.Pods {
			pod := w.pods[victim.Name].DeepCopy()
			w.evicted = append(w.evicted, pod.Name)
			if w.staysUntilForced != nil && w.staysUntilForced(pod) && !eviction.Force {
				w.terminate(pod.Name)
				continue
			}
			w.remove(pod.Name)
			if !w.recreates {
				continue
			}
			pod.Spec.NodeName, pod.Status, pod.DeletionTimestamp = "", corev1.PodStatus{}, nil
			for key := range pod.Annotations {
				if strings.HasPrefix(key, "placement.") || key == string(keys.CheckpointBy) || key == string(keys.CheckpointDone) {
					delete(pod.Annotations, key)
				}
			}
			w.create(pod)
		}
	}
}

// expectRunning takes counts by gang, as "a=2 b=0".
func (w *world) expectRunning(counts string) {
	w.t.Helper()
	for entry := range strings.FieldsSeq(counts) {
		gang, want, _ := strings.Cut(entry, "=")
		if got := len(w.where(gang)); strconv.Itoa(got) != want {
			w.t.Fatalf("%s runs %d pods, want %s; evicted %v; it says %q", gang, got, want, w.evicted, w.why[gang].Message)
		}
	}
}

func (w *world) expectNotice(pod string, after time.Duration) {
	w.t.Helper()
	want := w.now.Add(after)
	if got, _ := time.Parse(time.RFC3339, w.pods[pod].Annotations[string(keys.CheckpointBy)]); got.Sub(want).Abs() > time.Second {
		w.t.Fatalf("%s has notice until %v, want %v", pod, got, want)
	}
}

func (w *world) expectLastEviction(reasonAndMessage string) {
	w.t.Helper()
	if last := w.evictions[len(w.evictions)-1]; string(last.Reason)+": "+last.Message != reasonAndMessage {
		w.t.Fatalf("the eviction says\n%s: %s\nwant\n%s", last.Reason, last.Message, reasonAndMessage)
	}
}
