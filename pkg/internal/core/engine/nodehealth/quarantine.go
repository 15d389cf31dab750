package nodehealth

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// quarantine is how the cluster's failed GPUs stand.
type quarantine struct {
	// nodes have a failed GPU, by a report that is not stale.
	nodes map[types.NodeName]*node
	// fleet counts the GPUs of which it may take a share, and withheld those that it keeps out of use.
	fleet, withheld int
	// due is set if it must be worked out again, and changed if its counts have yet to be reported.
	due, changed bool
}

// failedGPUs is how one node's stand.
type failedGPUs struct {
	// The quarantined get no new work, and lose what they have. The rest of the failed are only avoided.
	failed, quarantined links.Set
	// since is when the last went in. withheld counts the GPUs that this takes out of use.
	since    time.Time
	withheld int
	// leaky is set once the device plugin has handed out a failed GPU that it seemed to have withdrawn.
	leaky    bool
	reported reportedGPUs
}

// reportedGPUs is all that a node's event depends on, but for the causes.
type reportedGPUs struct {
	failed, quarantined links.Set
	closed              bool
}

// examine takes in a change to a node. Whether a new failure is quarantined is left to quarantineFailures.
func (ns *Nodes) examine(n *node) {
	var failed links.Set
	if n.object != nil && n.report != nil && !n.stale(ns.store.Now) {
		failed = n.report.Health.Failed
	}
	if failed != n.gpus.failed {
		n.gpus.failed, ns.quarantine.due = failed, true
		if failed != 0 {
			ns.quarantine.nodes[n.name] = n
		} else {
			n.gpus.leaky = false
			delete(ns.quarantine.nodes, n.name)
			ns.reportQuarantine(n)
		}
	}
	ns.confine(n, n.gpus.quarantined&failed)
}

// confine puts just those GPUs in quarantine.
func (ns *Nodes) confine(n *node, gpus links.Set) {
	if gpus&^n.gpus.quarantined != 0 {
		n.gpus.since = ns.store.Now
	}
	if withheld := ns.withholds(n, gpus); withheld != n.gpus.withheld {
		ns.quarantine.withheld += withheld - n.gpus.withheld
		n.gpus.withheld, ns.quarantine.due = withheld, true
		ns.line.RoomShrank()
	}
	lifted := n.gpus.quarantined&^gpus != 0
	n.gpus.quarantined = gpus
	ns.install(n)
	if gpus == 0 && !lifted {
		return
	}
	for p := range ns.store.PodsOn(n.name) {
		// A gang that has notice for a GPU which has recovered may stay.
		if p.Gang != nil && (lifted || ns.FailureUnder(p) != nil) {
			ns.store.ReconcileSoon(p.Gang)
		}
	}
}

// quarantineFailures takes the oldest failure first, as far as the limit allows. It lets one node in
// whatever its size, so that a small cluster has a quarantine too.
func (ns *Nodes) quarantineFailures() {
	q := &ns.quarantine
	if !q.due {
		return
	}
	type candidate struct {
		node    *node
		failure dra.Failure
	}
	var candidates []candidate
	for _, n := range q.nodes {
		for _, failure := range n.report.Failures {
			if !n.gpus.quarantined.Has(failure.Position) {
				candidates = append(candidates, candidate{n, failure})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.failure.Since.Compare(b.failure.Since), cmp.Compare(a.node.name, b.node.name), a.failure.Position-b.failure.Position)
	})
	limit := ns.store.Options.QuarantinePercent
	for _, c := range candidates {
		n := c.node
		others, gpus := q.withheld-n.gpus.withheld, n.gpus.quarantined|1<<c.failure.Position
		fits := func(withheld int) bool { return limit > 0 && (others == 0 || (others+withheld)*100 <= q.fleet*limit) }
		if fits(max(1, n.gpus.withheld)) && fits(ns.withholds(n, gpus)) { // The first test is the cheap one.
			ns.confine(n, gpus)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(q.nodes)) {
		ns.reportQuarantine(q.nodes[name])
	}
	q.due, q.changed = false, true
}

func (ns *Nodes) measure(n *node) {
	var size int
	if n.object != nil {
		worth := ns.store.Cluster.PriceList(n.name).Worth(n.object.Allocatable) + ns.store.Catalog.Inventory(n.name).Worth()
		size = max(n.size, int((worth+currency.Whole-1)/currency.Whole))
	}
	if q := &ns.quarantine; size != n.size {
		q.fleet += size - n.size
		q.due = q.due || len(q.nodes) > 0
		n.size = size
	}
}

// withholds counts the GPUs that are out of use if those are in quarantine. An agent is not believed past the size of its node.
func (ns *Nodes) withholds(n *node, gpus links.Set) int {
	if ns.mustClose(n, gpus) {
		return n.size
	}
	return min(gpus.Len(), max(1, n.size))
}

// mustClose reports whether a device plugin may still offer one of those GPUs. The kubelet picks, so then none can be had.
// Amounts do not tell which GPUs a plugin has withdrawn, and it withdraws some that are only degraded.
func (ns *Nodes) mustClose(n *node, gpus links.Set) bool {
	if gpus == 0 {
		return false
	}
	sound := n.report.Len() - (n.report.Health.Failed | n.report.Health.Degraded).Len()
	offered := ns.store.Options.Rates.PriceList(n.object.Labels, n.object.Allocatable).Worth(n.object.Allocatable)
	return offered > 0 && (n.gpus.leaky || n.report.Cut || offered > currency.Whole*currency.Milli(sound))
}

// allocatable is that of the Node, less the GPUs that quarantine keeps back.
func (ns *Nodes) allocatable(n *node) capacity.Resources {
	if !ns.mustClose(n, n.gpus.quarantined) {
		return n.object.Allocatable
	}
	rest, priceList := maps.Clone(n.object.Allocatable), ns.store.Options.Rates.PriceList(n.object.Labels, n.object.Allocatable)
	for name := range rest {
		if priceList.Rate(name) > 0 {
			rest[name] = 0
		}
	}
	return rest
}

func (ns *Nodes) reportQuarantine(n *node) {
	gpus := &n.gpus
	now := reportedGPUs{gpus.failed, gpus.quarantined & gpus.failed, gpus.withheld > gpus.quarantined.Len() && gpus.failed != 0}
	if now == gpus.reported {
		return
	}
	gpus.reported = now
	finding := explain.Quarantine{
		Node: n.name, Closed: now.closed, OverLimit: (now.failed &^ now.quarantined).Len(), LimitPercent: ns.store.Options.QuarantinePercent,
	}
	if now.failed != 0 {
		finding.Failures = n.report.Failures
	}
	report := action.AboutNode(finding.Render())
	report.Quarantine = &v1alpha1.Quarantine{Closed: now.closed}
	for _, failure := range finding.Failures {
		if now.quarantined.Has(failure.Position) {
			report.Quarantine.GPUs = append(report.Quarantine.GPUs, failure.Index)
		}
	}
	ns.store.Emit(report)
}

// AnyQuarantined reports whether failures keep any GPU out of use.
func (ns *Nodes) AnyQuarantined() bool { return ns.quarantine.withheld > 0 }

// FailureUnder returns that of a quarantined GPU which the pod has, or nil. It is a contained one only if the pod has no other.
func (ns *Nodes) FailureUnder(p *state.Pod) (worst *dra.Failure) {
	n := ns.quarantine.nodes[p.Node]
	if n == nil || p.State != state.Bound {
		return nil
	}
	_, seenByAgent := n.activities[p.Info.UID]
	for i, failure := range n.report.Failures {
		// A report may name an earlier pod of the same name.
		named := slices.Contains(failure.Pods, p.Info.Namespace+"/"+p.Info.Name) &&
			(seenByAgent || !p.Started.After(moment.Earliest(failure.Since, n.gpus.since)))
		if n.gpus.quarantined.Has(failure.Position) && (named || ns.store.Catalog.Uses(p.Devices, failure)) && (worst == nil || worst.Contained) {
			worst = &n.report.Failures[i]
		}
	}
	return worst
}

// StartedInQuarantine reports whether a pod that has a FailureUnder it got its GPU after that went into quarantine.
func (ns *Nodes) StartedInQuarantine(p *state.Pod) bool {
	return p.Started.After(ns.quarantine.nodes[p.Node].gpus.since)
}

// NoteFailedPod is for a pod that has a FailureUnder it. If it StartedInQuarantine, the node is closed.
func (ns *Nodes) NoteFailedPod(p *state.Pod) {
	if n := ns.quarantine.nodes[p.Node]; ns.StartedInQuarantine(p) && !n.gpus.leaky {
		n.gpus.leaky = true
		ns.confine(n, n.gpus.quarantined)
	}
}

// QuarantineNote is for a pod that finds no room. A closed node seems not to have its GPUs at all, so one that would do is named.
func (ns *Nodes) QuarantineNote(pod *workload.Pod) explain.GPUsQuarantined {
	note := explain.GPUsQuarantined{GPUs: ns.quarantine.withheld}
	for name, n := range ns.quarantine.nodes {
		if !n.gpus.reported.closed || note.ClosedNode != "" && note.ClosedNode < name {
			continue
		}
		for resource := range pod.Requests {
			if n.object.Allocatable[resource] > 0 && ns.store.Cluster.PriceList(name).Rate(resource) > 0 {
				note.ClosedNode = name
			}
		}
	}
	return note
}

// TakeCountsChanged reports whether CountFailures may differ from when this was last called.
func (ns *Nodes) TakeCountsChanged() bool {
	changed := ns.quarantine.changed
	ns.quarantine.changed = false
	return changed
}

// CountFailures enters the cluster's failed GPUs in a report.
func (ns *Nodes) CountFailures(report *action.ReportGPUs) {
	report.Quarantined = ns.quarantine.withheld
	for _, n := range ns.quarantine.nodes {
		report.Failed += n.gpus.failed.Len()
		report.OverLimit += (n.gpus.failed &^ n.gpus.quarantined).Len()
	}
}
