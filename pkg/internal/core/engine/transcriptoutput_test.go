package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// recorder writes the output of a transcript: a line for each action, and for each hold that begins or ends.
type recorder struct {
	world     *world
	holdKinds []string
	start     time.Time
	lines     strings.Builder
	// stepTime is that of the last Step, and holds are the ledger's as it found them.
	stepTime time.Time
	holds    sets.Set[string]
	// reported has the last line about each Gang, queue and count, since most writes change nothing that a line shows.
	reported map[string]string
}

func newRecorder(w *world, holdKinds []string) *recorder {
	return &recorder{world: w, holdKinds: holdKinds, start: w.now, reported: map[string]string{}}
}

// take returns the lines since the last call.
func (r *recorder) take() string {
	r.compareHolds()
	defer r.lines.Reset()
	return cmp.Or(r.lines.String(), "ok")
}

func (r *recorder) line(verb, format string, args ...any) {
	fmt.Fprintf(&r.lines, "%s %-9s %s\n", r.timestamp(), verb, fmt.Sprintf(format, args...))
}

// timestamp counts the hours from the start, so that a later day shows.
func (r *recorder) timestamp() string {
	return fmt.Sprintf("%02d:%s", int(r.stepTime.Sub(r.start).Hours()), r.stepTime.Format("04:05.00"))
}

func clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

func (r *recorder) lineIfChanged(verb, subject, text string) {
	if key := verb + " " + subject; r.reported[key] != text {
		r.reported[key] = text
		r.line(verb, "%s: %s", subject, text)
	}
}

func (r *recorder) beforeStep() {
	r.compareHolds()
	r.stepTime = r.world.now
}

func (r *recorder) forgetHolds() { r.holds = nil }

// compareHolds looks into the ledger, because no action says that room is held.
func (r *recorder) compareHolds() {
	ledger := r.world.engine.ledger
	all := slices.Clone(ledger.All(holds.Move))
	for g := range r.world.engine.store.Gangs() {
		all = append(all, ledger.Of(g)...)
	}
	current := sets.New[string]()
	for _, h := range all {
		var nodes []string
		for node := range h.Nodes() {
			nodes = append(nodes, cmp.Or(string(node), "its queue's limit"))
		}
		current.Insert(fmt.Sprintf("%s: %s of %s", h.Gang.ID.Name, r.holdKinds[h.Kind], strings.Join(nodes, " ")))
	}
	for _, text := range sets.List(r.holds.Difference(current)) {
		r.line("end-hold", "%s", text)
	}
	for _, text := range sets.List(current.Difference(r.holds)) {
		r.line("hold", "%s", text)
	}
	r.holds = current
}

func (r *recorder) action(a action.Action) {
	switch a := a.(type) {
	case action.Place:
		var binds []string
		for _, b := range a.Bindings {
			binds = append(binds, fmt.Sprintf("%s on %s%s", b.Pod.Name, b.Node, devicesOf(b)))
		}
		r.line("place", "%s", strings.Join(binds, ", "))
	case action.Refuse:
		r.line("wait", "%s: %s: %s", namesOf(a.Pods), a.Reason, a.Message)
	case action.GiveNotice:
		r.line("notice", "%s, until %s: %s: %s", namesOf(a.Pods), clock(a.By), a.Reason, a.Message)
	case action.WithdrawNotice:
		r.line("withdraw", "%s", namesOf(a.Pods))
	case action.Evict:
		for _, e := range a.Evictions {
			pods := namesOf(e.Pods)
			if e.Force {
				pods += ", by force"
			}
			r.line("evict", "%s: %s: %s", pods, e.Reason, e.Message)
		}
	case action.Mark:
		annotations := a.Marks.Annotations()
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			r.line("mark", "%s: %s=%s", a.Pod.Name, key, annotations[key])
		}
	case action.CheckOwner:
		r.line("ask", "will %s %s create more pods?", a.Owner.Kind, a.Owner.Name)
	case action.CheckOutcome:
		r.line("ask", "how has %s %s ended?", a.Workload.Kind, a.Workload.Name)
	case action.Deallocate:
		r.line("deallocate", "%s", a.Claim.Name)
	case action.Taint:
		r.line(map[bool]string{true: "taint", false: "untaint"}[a.Held], "%s", a.Node)
	case action.BlockScaleDown:
		r.line(map[bool]string{true: "protect", false: "unprotect"}[a.Blocked], "%s", a.Node)
	case action.Prefetch:
		if len(a.Nodes) == 0 {
			r.line("prefetch", "%s: no longer", a.Gang.Name)
		} else {
			r.line("prefetch", "%s: on %v", a.Gang.Name, slices.Sorted(maps.Keys(a.Nodes)))
		}
	default:
		r.report(a)
	}
}

// report takes the actions that only inform.
func (r *recorder) report(a action.Action) {
	switch a := a.(type) {
	case action.PublishGang:
		text := string(a.Status.Phase)
		if a.Status.Reason != "" {
			text += " (" + string(a.Status.Reason) + ")"
		}
		r.lineIfChanged("gang", a.Name.Name, text)
	case action.DeleteGang:
		r.lineIfChanged("gang", a.Name.Name, "deleted")
	case action.ReportQueues:
		for _, name := range slices.Sorted(maps.Keys(a.Queues)) {
			q := a.Queues[name]
			r.lineIfChanged("queue", string(name), fmt.Sprintf("uses %v GPUs, is entitled to %v, waits for %v", q.Used["gpu"], q.Entitlement["gpu"], q.Waiting["gpu"]))
			if q.Budget != nil {
				r.lineIfChanged("budget", string(name), q.Conditions[1].Reason)
			}
		}
	case action.ReportBooking:
		r.line("booking", "%s: %s on %v: %s", a.Name, a.Status.Phase, a.Status.Nodes, a.Status.Message)
	case action.ReportAttempt:
		r.line("account", "%s: attempt %d of %s in %s: %s, %.2f GPU-hours", a.Gang, a.Number, a.User, a.Queue, a.Ended, a.GPUHours)
	case action.ReportUnderuse:
		if a.Reason == "" {
			r.line("underuse", "%s: no longer", namesOf(a.Pods))
		} else {
			r.line("underuse", "%s: %s: %s", namesOf(a.Pods), a.Reason, a.Message)
		}
	case action.ReportNode:
		r.line("node", "%s: %s: %s", a.Node, a.Reason, a.Message)
	case action.ReportPreemption:
		r.line("preempted", "%s: PreemptedByScheduler: %s", a.Pod.Name, a.Message)
	case action.ReportGPUs:
		var underused float64
		for _, gpus := range a.Underused {
			underused += float64(gpus) / float64(currency.Whole)
		}
		r.lineIfChanged("gpus", "cluster", fmt.Sprintf("%v underused, %d failed, %d in quarantine", underused, a.Failed, a.Quarantined))
	default:
		r.world.t.Fatalf("the transcripts have no line for %T", a)
	}
}

// history gives the past of a gang, as its object has it.
func (r *recorder) history(name string) {
	status, found := r.world.published[types.NamespacedName{Namespace: "team", Name: name}]
	if !found {
		r.world.t.Fatalf("there is no Gang %s", name)
	}
	for i, attempt := range status.Attempts {
		fmt.Fprintf(&r.lines, "attempt %d: %s\n", i+1, describeAttempt(attempt))
	}
}

func describeAttempt(a v1alpha1.Attempt) string {
	text := fmt.Sprintf("%v GPUs from %s", a.GPUs, clock(a.Start.Time))
	if a.End.IsZero() {
		return text
	}
	return strings.TrimSuffix(fmt.Sprintf("%s to %s: %s: %s", text, clock(a.End.Time), a.Ended, a.Message), ": ")
}

func devicesOf(b action.Binding) string {
	if names := b.Devices.Names(); len(names) > 0 {
		return " with " + strings.Join(names, " ")
	}
	return ""
}

func namesOf(pods []*workload.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return strings.Join(names, " ")
}
