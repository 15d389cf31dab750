package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Result is a derivation, and what the pod's owner should know of it though the pod can run.
type Result struct {
	workload.Derivation
	Warnings []string
	// MissingOwner is set if an owner does not exist, and the pod's own keys do not settle its gang.
	MissingOwner error
}

// match is an entry that applies to a pod.
type match struct {
	*kind
	// object is nil for an entry that goes by marks, or whose object is optional.
	object  *Object
	parents []*Object
	scope   workload.Scope
	owner   workload.Owner
}

type deriver struct {
	*lineage
	Result
	store Store
	// obstacle is an object that could not be read, and would have told the pod's gang.
	obstacle error
}

// Derive works out what the pod's owners and markers add to it. Its only error is ErrPending.
func (c *Catalog) Derive(pod *corev1.Pod, store Store) (Result, error) {
	d := &deriver{lineage: trace(pod, store), store: store}
	if errors.Is(d.broken, ErrPending) {
		return Result{}, ErrPending
	}
	var matches []match
	for _, k := range c.kinds {
		m, applies, err := d.match(k)
		if errors.Is(err, ErrPending) {
			return Result{}, ErrPending
		}
		d.obstacle = cmp.Or(d.obstacle, err)
		if applies {
			matches = append(matches, m)
		}
	}
	d.Keys, d.JobFailures = d.inherited(), d.jobCount("failed")
	_, named := d.key(keys.Gang)
	_, sized := d.key(keys.GangSize)
	var answers []*answer
	for _, m := range matches {
		if !m.OnRequest || named || sized || slices.ContainsFunc(m.Marks, d.has) {
			a := m.answer(d.lineage, d.key)
			answers, d.Fault, d.Warnings = append(answers, a), cmp.Or(d.Fault, a.fault), append(d.Warnings, a.warnings...)
			d.obstacle = cmp.Or(d.obstacle, a.failure)
		}
	}
	if err := d.takeSettings(answers); err != nil {
		return Result{}, err
	}
	best, top := d.winner(answers), outermost(matches)
	var own *answer
	if top != nil && (best != nil || named) {
		own = d.answerOf(top, answers)
		// A group that counts all the pods of a StatefulSet that creates them in order would wait for ever.
		if best != nil && !best.isOwner() && own.gang != "" && len(own.roster.Late) > 0 && own.total() == best.roster.Size {
			best = own
		}
	}
	if top != nil {
		d.takeOrigin(top, own)
	}
	d.takeGang(best)
	d.takeReplica(answers)
	d.takeSubgroups(answers, best)
	if named && d.Scope == "" && d.Roster == nil {
		best = nil
	}
	d.takeLineup(answers, best)
	return d.finish()
}

// answerOf returns the entry's answer, even if the pod has not asked for it.
func (d *deriver) answerOf(m *match, answers []*answer) *answer {
	at := slices.IndexFunc(answers, func(a *answer) bool { return a.kind == m.kind })
	if at < 0 {
		return m.answer(d.lineage, d.key)
	}
	return answers[at]
}

// takeReplica passes over a workload with late pods: a replica that waited for those would wait for ever.
func (d *deriver) takeReplica(answers []*answer) {
	if slices.ContainsFunc(answers, func(a *answer) bool { return a.gang != "" && len(a.roster.Late) > 0 }) {
		return
	}
	// Where the replica is the whole gang, a smaller size asks for a part of it.
	at := slices.IndexFunc(answers, func(a *answer) bool {
		return a.gang != "" && a.replica.Size > 1 && (a.replica.Name != a.gang || a.scope != d.Scope)
	})
	if at < 0 {
		return
	}
	d.Replica = answers[at].replica
	if d.Replica.Name != "" {
		d.Replica.Name = string(answers[at].roster.Of) + "/" + d.Replica.Name
		d.Replica.Size = max(1, d.Replica.Size-d.jobCount("succeeded"))
	}
}

// finish adds what the late pods refer to.
func (d *deriver) finish() (Result, error) {
	var lates []*workload.Late
	if d.Peer != nil {
		lates = append(lates, d.Peer)
	}
	if d.Roster != nil {
		for i := range d.Roster.Late {
			lates = append(lates, &d.Roster.Late[i])
		}
	}
	for _, late := range lates {
		err := d.readClaimTemplates(late)
		if err != nil {
			return Result{}, err
		}
	}
	return d.Result, nil
}

// match returns an error if the pod shows that it is of this kind, and the object cannot be read.
func (d *deriver) match(k *kind) (m match, applies bool, err error) {
	m = match{kind: k, scope: workload.Scope(k.Name)}
	for _, key := range k.NamedBy {
		name, found := d.mark(key)
		if !found || name == "" {
			continue
		}
		m.object, err = d.store(Reference{GroupKind: k.groupKind(), Versions: k.Versions, Namespace: d.pod.Namespace, Name: name})
		if err == nil {
			m.parents, err = d.parentsOf(k, m.object)
		}
		switch {
		case err == nil:
			d.groups = append(append(d.groups, m.object), m.parents...)
		case !k.Optional || errors.Is(err, ErrPending):
			return m, false, fmt.Errorf("%s names %s %.253q, which %w", key, k.Name, name, err)
		}
		return m, true, nil
	}
	marked := slices.ContainsFunc(k.Marks, d.has)
	if !k.isOwner() {
		return m, marked && k.Kind == "", nil
	}
	at := slices.IndexFunc(d.near(), func(a ancestor) bool { return a.GroupKind == k.groupKind() })
	if at < 0 {
		if d.broken != nil && (marked && !k.OnRequest || d.missing == k.groupKind() && (marked || !k.OnRequest)) {
			err = d.broken
		}
		return m, false, err
	}
	owner := d.owners[at]
	if version := schema.FromAPIVersionAndKind(owner.APIVersion, "").Version; !slices.Contains(k.Versions, version) {
		return m, false, fmt.Errorf("its owner, %s %s, is of version %s, and Muster knows only %s; describe that one under the Gang plugin's kinds",
			k.Kind, owner.Name, version, strings.Join(k.Versions, ", "))
	}
	m.object, m.scope, m.owner = owner.Object, workload.Scope(owner.UID), workload.Owner{APIVersion: owner.ref.APIVersion, Kind: k.Kind, Name: owner.Name, UID: owner.UID}
	recreator := schema.GroupKind{Group: k.Group, Kind: k.RecreatedBy}
	if ref := ownerOf(&owner.ObjectMeta); ref != nil && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == recreator {
		m.scope, m.owner = workload.Scope(ref.UID), workload.Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
	}
	return m, true, nil
}

// key returns one of Muster's keys as it stands so far.
func (d *deriver) key(key keys.Key) (string, bool) {
	if text, found := d.Keys[key]; found {
		return strings.TrimSpace(text), text != ""
	}
	text, found := key.Lookup(d.pod)
	return strings.TrimSpace(text), found
}

func (d *deriver) set(key keys.Key, text string) {
	if d.Keys == nil {
		d.Keys = map[keys.Key]string{}
	}
	d.Keys[key] = text
}

func (d *deriver) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

var queueKind = schema.GroupKind{Group: v1alpha1.Queues.Group, Kind: "Queue"}

// takeSettings leaves another scheduler's queue out until Muster has one of that name, so that a manifest runs before its queue is imported.
func (d *deriver) takeSettings(answers []*answer) error {
	givers := map[keys.Key]*answer{}
	for _, a := range answers {
		d.SegmentSize, d.Priority, d.NeverPreempts = cmp.Or(d.SegmentSize, a.segmentSize), cmp.Or(d.Priority, a.priority), d.NeverPreempts || a.neverPreempts
		if a.ranked && !d.Ranked {
			d.Rank, d.Series, d.Ranked = a.rank, a.series, true
		}
		for _, key := range slices.Sorted(maps.Keys(a.keys)) {
			if text, found := d.key(key); found {
				if first := givers[key]; first != nil && text != a.keys[key] {
					d.warn("%s is %.253q from its %s and %.253q from its %s, and the first counts", key, text, first.Name, a.keys[key], a.Name)
				}
				continue
			}
			if key == keys.Queue {
				_, err := d.store(Reference{GroupKind: queueKind, Versions: []string{v1alpha1.Queues.Version}, Name: a.keys[key]})
				if errors.Is(err, ErrPending) {
					return err
				} else if err != nil {
					if a.Optional && a.object == nil {
						d.warn("its %s %.253q does not exist, nor a queue of that name, so it is in its namespace's queue", a.Name, a.keys[key])
						continue
					}
					d.warn("Muster has no queue %.253q, which comes from its %s, so it is in its namespace's queue; `muster import queues` converts queues", a.keys[key], a.Name)
					continue
				}
			}
			d.set(key, a.keys[key])
			givers[key] = a
		}
	}
	return nil
}

// winner is the first answer with a gang, unless a workload's pods do not all exist at once: a group that counted them all would wait for ever.
func (d *deriver) winner(answers []*answer) (first *answer) {
	for _, a := range answers {
		switch {
		case a.gang == "":
		case first == nil:
			first = a
		case a.object != nil && (a.staged || len(a.roster.Late) > 0) && a.Kind != first.Kind && !first.isOwner():
			return a
		case len(a.NamedBy) > 0 && len(first.NamedBy) > 0 && a.Kind == first.Kind:
			d.warn("it names both a %s and a %s, and the first counts", first.Name, a.Name)
		}
	}
	return first
}

// takeGang weighs Muster's own keys against the best answer.
func (d *deriver) takeGang(best *answer) {
	name, named := d.key(keys.Gang)
	size, sized := d.key(keys.GangSize)
	_, ownName := keys.Gang.Lookup(d.pod)
	yes, no := strings.EqualFold(name, "true"), strings.EqualFold(name, "false")
	// Such keys need nothing from any other object.
	complete := named && sized && !yes || no || !named && size == "1"
	if !complete && errors.Is(d.broken, ErrMissing) {
		d.MissingOwner = d.broken
	}
	trouble := cmp.Or(d.obstacle, d.broken)
	switch {
	case trouble == nil:
	case !complete && (d.obstacle != nil || errors.Is(trouble, errCycle) || best == nil && !ownName && (named || sized) || best == nil && yes && !sized):
		d.Fault = cmp.Or(d.Fault, fmt.Errorf("%w; to go on without it, give the pod %s and %s", trouble, keys.Gang, keys.GangSize))
		return
	default:
		d.warn("%v, so nothing is taken from that", trouble)
	}
	if _, ownSize := keys.GangSize.Lookup(d.pod); no && (!ownSize || !ownName) {
		d.set(keys.Gang, "")
		d.set(keys.GangSize, "")
	}
	if best == nil && yes {
		d.warn(`%s is "true" and it has no workload of a known kind, so it joins every such pod of its namespace; give the gang a name`, keys.Gang)
	}
	if best == nil || no || !named && size == "1" {
		return
	}
	// A stated size that takes in late pods would never be reached, unless other workloads bring the pods.
	count, _ := strconv.Atoi(size) // A malformed size is reported with the pod's other keys.
	if sized && (count == best.total() || !named || yes || ownName) {
		shortened := best.shorten(count)
		sized = !shortened
	}
	if !named || yes || !ownName && !sized {
		d.Scope, d.Workload = best.scope, best.owner
		if !named || yes || best.staged || !best.OnRequest {
			name = best.gang
		}
		d.set(keys.Gang, name)
	}
	if sized {
		if len(d.owners) > 0 && d.owners[0].UID == best.owner.UID {
			d.Finished = best.roster.Finished[best.role]
		}
		return
	}
	d.set(keys.GangSize, "")
	d.Roster = best.roster
	switch role, stated := d.key(keys.Role); {
	case !stated || len(best.roster.Late) > 0 || role == string(best.role):
		d.set(keys.Role, string(best.role))
	case best.role != "" || best.roster.RoleSizes[workload.Role(role)] == 0:
		// The pods go by other roles than the roster does.
		renamed := *best.roster
		renamed.RoleSizes, renamed.Finished = nil, nil
		d.Roster = &renamed
	}
}
