// Package nodehealth follows the nodes, and decides how far each can be used: which have stopped answering, which fail the
// pods that they get, which have failed GPUs, and which are due for maintenance. It evicts nothing: package recovery asks it.
package nodehealth

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

const (
	// staleAfter is how long a GPUNode stands without a heartbeat.
	staleAfter = 15 * time.Minute
	// maxSkew is how far in the future a heartbeat may lie and still prove a pod idle.
	maxSkew = time.Minute
)

// Nodes has what has been heard of each node, and keeps the cluster and the queues' capacity in line with it.
type Nodes struct {
	store  *state.Store
	line   *queueing.Line
	books  *accounting.Books
	byName map[types.NodeName]*node
	// staleness expires when a report next goes stale.
	staleness *timers.Timer
	// withActivities counts the nodes whose agent reports on any pod.
	withActivities int

	outages    *Outages
	failures   *Failures
	advance    *timers.Timer
	quarantine quarantine
	// windows has the maintenance that has begun or is to come. windowEdge expires when one begins or ends.
	windows    map[types.NodeName]maintenance.Window
	windowEdge *timers.Timer
	unusable   unusable
}

// node is what has been heard of one, from its Node and its GPUNode. Either may be missing.
type node struct {
	name   types.NodeName
	object *event.NodeSet
	report *dra.Report
	// staleAt is when the report no longer counts.
	staleAt time.Time
	gpus    failedGPUs
	// size is the most GPUs that it has had, so that those which are withdrawn still count.
	size int
	// offers is what it has for pods, while it is in service.
	offers quota.Amounts

	// activities were seen up to the heartbeat, and are taken to go on until believedUntil.
	activities               map[types.UID]v1alpha1.PodActivity
	heartbeat, believedUntil time.Time
	heartbeatEvery           time.Duration
}

// New returns one with no nodes.
func New(store *state.Store, line *queueing.Line, books *accounting.Books) *Nodes {
	ns := &Nodes{
		store: store, line: line, books: books, byName: map[types.NodeName]*node{},
		outages: NewOutages(store.Options.NodeLostAfter), failures: NewFailures(), advance: store.Timers.New(),
		quarantine: quarantine{nodes: map[types.NodeName]*node{}},
		windows:    map[types.NodeName]maintenance.Window{}, windowEdge: store.Timers.New(), unusable: newUnusable(),
	}
	// Without a failed GPU, staleness only changes what is preferred.
	ns.staleness = store.Timers.New().WakeOnlyIf(func() bool { return len(ns.quarantine.nodes) > 0 })
	return ns
}

// Count is how many nodes anything has been heard of.
func (ns *Nodes) Count() int { return len(ns.byName) }

// Objects returns the last word of each Node, in no order.
func (ns *Nodes) Objects() (objects []*event.NodeSet) {
	for _, n := range ns.byName {
		if n.object != nil {
			objects = append(objects, n.object)
		}
	}
	return objects
}

// Exists reports whether there is a Node of that name.
func (ns *Nodes) Exists(name types.NodeName) bool {
	n := ns.byName[name]
	return n != nil && n.object != nil
}

func (n *node) stale(now time.Time) bool { return !n.staleAt.IsZero() && !n.staleAt.After(now) }

func (ns *Nodes) ensure(name types.NodeName) *node {
	if ns.byName[name] == nil {
		ns.byName[name] = &node{name: name}
	}
	return ns.byName[name]
}

func (ns *Nodes) forgetIfUnknown(n *node) {
	if n.object == nil && n.report == nil && len(n.offers) == 0 {
		delete(ns.byName, n.name)
	}
}

// Set takes in a Node.
func (ns *Nodes) Set(object event.NodeSet) {
	n := ns.ensure(object.Name)
	if fault := object.MaintenanceFault; fault != "" && (n.object == nil || n.object.MaintenanceFault != fault) {
		ns.store.Emit(action.AboutNode(explain.DrainIgnored(n.name, fault)))
	}
	ns.setWindow(n.name, object.Maintenance)
	n.object = &object
	ns.outages.Set(ns.store.Now, n.name, object.Readiness)
	ns.examine(n)
}

// Remove forgets a Node. Its pods count until they are gone too.
func (ns *Nodes) Remove(name types.NodeName) {
	n := ns.ensure(name)
	ns.setWindow(name, maintenance.Window{})
	n.object = nil
	ns.outages.Remove(ns.store.Now, name)
	ns.examine(n)
	ns.store.Cluster.RemoveNode(name)
	ns.store.Emptied.RemoveNode(name)
	ns.updateOffer(name)
}

// SetReport takes in a GPUNode. It reports whether that may have changed what is known of the activity of the node's pods.
func (ns *Nodes) SetReport(report event.GPUNodeSet) (activitiesChanged bool) {
	n, now := ns.ensure(report.Name), ns.store.Now
	// A heartbeat that follows another has just been sent, however far behind the node's clock is.
	var aliveUntil time.Time
	switch {
	case report.Heartbeat.Equal(n.heartbeat):
		aliveUntil = n.staleAt
	case !n.heartbeat.IsZero() && report.Heartbeat.After(n.heartbeat):
		aliveUntil = now.Add(staleAfter)
	}
	n.report, n.heartbeat, n.heartbeatEvery = report.Report, report.Heartbeat, report.Every
	n.staleAt, n.believedUntil = time.Time{}, time.Time{}
	if !report.Heartbeat.IsZero() {
		// A clock that is ahead must not keep a dead agent's word alive.
		heard := moment.Earliest(report.Heartbeat, now)
		n.staleAt = moment.Latest(heard.Add(staleAfter), aliveUntil)
		if report.Heartbeat.Sub(heard) < maxSkew {
			n.believedUntil = heard.Add(2 * min(report.Every, staleAfter/2))
		}
	}
	activitiesChanged = len(n.activities)+len(report.Pods) > 0
	ns.setActivities(n, report.Pods)
	ns.examine(n)
	ns.forgetIfUnknown(n)
	return activitiesChanged
}

// install passes a node on to the catalog and the clusters, as it is to be treated now.
func (ns *Nodes) install(n *node) {
	ns.store.Catalog.SetReport(n.name, n.heededReport(ns.store.Now))
	ns.unusable.stale.Insert(n.name)
	ns.staleness.SetBy(ns.store.Future(n.staleAt))
	if n.object == nil {
		return
	}
	nodeLabels := n.object.Labels
	if n.report != nil && n.report.Clique != "" && !nodeLabels.Has(fabric.Clique) {
		nodeLabels = fabric.Labels{}
		maps.Copy(nodeLabels, n.object.Labels)
		nodeLabels[string(fabric.Clique)] = n.report.Clique
	}
	allocatable := ns.allocatable(n)
	changed := ns.store.Cluster.SetNode(n.name, nodeLabels, allocatable)
	if changed {
		ns.store.Emptied.SetNode(n.name, nodeLabels, allocatable)
		ns.updateOffer(n.name)
	}
}

// heededReport is the report less what is not to be acted on: all health once it is stale, and failures outside quarantine.
func (n *node) heededReport(now time.Time) *dra.Report {
	if n.report == nil {
		return nil
	}
	report := *n.report
	report.Stale = n.stale(now)
	if report.Stale {
		report.Health = dra.Health{}
	} else {
		report.Health = dra.Health{Failed: n.gpus.quarantined, Degraded: report.Health.Degraded | report.Health.Failed&^n.gpus.quarantined}
	}
	return &report
}

// UpdateInventories takes in all the changes to classes, slices and reports since it was last called.
func (ns *Nodes) UpdateInventories() {
	if ns.staleness.Expired(ns.store.Now) {
		ns.staleness.Stop()
		for _, name := range slices.Sorted(maps.Keys(ns.byName)) {
			ns.examine(ns.byName[name])
		}
	}
	// What is quarantined depends on the size of the fleet, and changes what the catalog has in turn.
	ns.updateCatalog()
	ns.quarantineFailures()
	ns.updateCatalog()
}

func (ns *Nodes) updateCatalog() {
	store := ns.store
	changed := store.Catalog.Update()
	if changed == nil {
		return
	}
	for _, name := range changed {
		store.Cluster.SetInventory(name, store.Catalog.Inventory(name))
		store.Emptied.SetInventory(name, store.Catalog.Inventory(name))
		ns.updateOffer(name)
	}
	store.Versions.Catalog++
	for g := range store.Gangs() {
		if len(g.Pending) > 0 {
			store.ReconcileSoon(g)
		}
	}
}

// updateOffer brings the queues' capacity, and the bills of a node's pods, in line with what the node has.
func (ns *Nodes) updateOffer(name types.NodeName) {
	n, store := ns.ensure(name), ns.store
	ns.addCapacity(n.offers, -1)
	n.offers = quota.Amounts{}
	if n.object != nil {
		n.offers = quota.Cost(ns.allocatable(n), store.Cluster.PriceList(name))
	}
	if n.object != nil || name == dra.Remote {
		for product, worth := range store.Catalog.Inventory(name).Products() {
			n.offers.AddGPUs(worth, store.Cluster.Product(name, product))
		}
	}
	ns.measure(n)
	ns.unusable.stale.Insert(name)
	ns.addCapacity(n.offers, 1)
	ns.forgetIfUnknown(n)
	for p := range store.PodsOn(name) {
		ns.books.Reprice(p)
		if p.GPUs == 0 {
			store.ReconcileSoon(p.Gang) // Whether it is in the way of GPUs depends on the node.
		}
	}
	ns.line.RulesChanged()
}

func (ns *Nodes) addCapacity(offers quota.Amounts, times int) {
	ns.store.Queues.AddCapacity(offers, times)
	for resource, gpus := range offers {
		if product, isProduct := resource.Product(); isProduct {
			ns.store.Mix.Supply(product, int64(times)*gpus)
		}
	}
}

func (ns *Nodes) reconcileGangsOn(name types.NodeName) {
	for p := range ns.store.PodsOn(name) {
		ns.store.ReconcileSoon(p.Gang)
	}
}

// Unsettled reports whether something has changed that the next Step must take in at once.
func (ns *Nodes) Unsettled() bool {
	ns.noteChangedCharges()
	return len(ns.unusable.stale) > 0 || ns.quarantine.due
}
