package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

const (
	// staleAfter is how long a GPUNode stands without a heartbeat.
	staleAfter = 15 * time.Minute
	// maxSkew is how far in the future a heartbeat may lie and still prove a pod idle.
	maxSkew = time.Minute
)

// machine is what has been heard of a node, from its Node and its GPUNode.
type machine struct {
	node    *NodeSet
	report  *gpu.Report
	staleAt time.Time
	ward
	// size is the most GPUs that it has had, so that those which are withdrawn still count.
	size int
	// offers is what it has for pods, while it is in service.
	offers share.Amounts

	// activities were seen up to the heartbeat, and are taken to go on until believedUntil.
	activities               map[types.UID]v1alpha1.PodActivity
	heartbeat, believedUntil time.Time
	every                    time.Duration
}

func (m *machine) stale(now time.Time) bool { return !m.staleAt.IsZero() && !m.staleAt.After(now) }

func (e *Engine) machine(name types.NodeName) *machine {
	if e.machines[name] == nil {
		e.machines[name] = &machine{}
	}
	return e.machines[name]
}

// setNode takes nil for a node that is gone.
func (e *Engine) setNode(name types.NodeName, news *NodeSet) {
	m := e.machine(name)
	e.setWindow(name, m.node, news)
	m.node = news
	e.unusable.nodeChanged(name)
	if news == nil {
		e.outages.Remove(e.now, name)
	} else {
		e.outages.Set(e.now, name, news.Readiness)
	}
	if e.examine(name, m); news == nil {
		e.cluster.RemoveNode(name)
		e.emptied.RemoveNode(name)
		e.reoffer(name)
	}
}

func (e *Engine) setReport(news GPUNodeSet) {
	m := e.machine(news.Name)
	// A heartbeat that follows another has just been sent, however far behind the node's clock is.
	var aliveUntil time.Time
	switch {
	case news.Heartbeat.Equal(m.heartbeat):
		aliveUntil = m.staleAt
	case !m.heartbeat.IsZero() && news.Heartbeat.After(m.heartbeat):
		aliveUntil = e.now.Add(staleAfter)
	}
	m.report, m.heartbeat, m.every, m.staleAt, m.believedUntil = news.Report, news.Heartbeat, news.Every, time.Time{}, time.Time{}
	if !news.Heartbeat.IsZero() {
		// A clock that is ahead must not keep a dead agent's word alive.
		heard := earliest(news.Heartbeat, e.now)
		m.staleAt = latest(heard.Add(staleAfter), aliveUntil)
		if news.Heartbeat.Sub(heard) < maxSkew {
			m.believedUntil = heard.Add(2 * min(news.Every, staleAfter/2))
		}
	}
	e.setActivities(news.Name, m, news.Pods)
	if e.examine(news.Name, m); m.node == nil && m.report == nil && len(m.offers) == 0 {
		delete(e.machines, news.Name)
	}
}

func (e *Engine) setActivities(name types.NodeName, m *machine, pods []v1alpha1.PodActivity) {
	if len(m.activities)+len(pods) == 0 {
		return
	}
	if len(m.activities) > 0 {
		e.reporters--
	}
	if m.activities = nil; len(pods) > 0 {
		m.activities, e.reporters = make(map[types.UID]v1alpha1.PodActivity, len(pods)), e.reporters+1
	}
	for _, activity := range pods {
		m.activities[activity.UID] = activity
	}
	for p := range e.podsOn[name] {
		e.reassess(p.gang)
	}
}

// install passes a machine on to the catalog and the clusters, as it is to be treated now.
func (e *Engine) install(name types.NodeName, m *machine) {
	e.catalog.SetReport(name, m.heeded(e.now))
	e.unusable.nodeChanged(name)
	if e.staleAt = earliest(e.staleAt, e.ahead(m.staleAt)); m.node == nil {
		return
	}
	labels := m.node.Labels
	if m.report != nil && m.report.Clique != "" && !labels.Has(fabric.Clique) {
		labels = fabric.Labels{}
		maps.Copy(labels, m.node.Labels)
		labels[string(fabric.Clique)] = m.report.Clique
	}
	if allocatable := e.allocatable(m); e.cluster.SetNode(name, labels, allocatable) {
		e.emptied.SetNode(name, labels, allocatable)
		e.reoffer(name)
	}
}

// heeded is the report less what is not to be acted on: all health once it is stale, and failures outside quarantine.
func (m *machine) heeded(now time.Time) *gpu.Report {
	if m.report == nil {
		return nil
	}
	report := *m.report
	if report.Stale = m.stale(now); report.Stale {
		report.Health = gpu.Health{}
	} else {
		report.Health = gpu.Health{Failed: m.quarantined, Degraded: report.Health.Degraded | report.Health.Failed&^m.quarantined}
	}
	return &report
}

// restock takes in the news of classes, slices and reports.
func (e *Engine) restock() {
	if !e.staleAt.IsZero() && !e.staleAt.After(e.now) {
		e.staleAt = time.Time{}
		for _, name := range slices.Sorted(maps.Keys(e.machines)) {
			e.examine(name, e.machines[name])
		}
	}
	// Triage goes by the size of the fleet, and changes what the catalog has in turn.
	e.takeStock()
	e.triage()
	e.takeStock()
}

func (e *Engine) takeStock() {
	changed := e.catalog.Update()
	if changed == nil {
		return
	}
	for _, name := range changed {
		e.cluster.SetInventory(name, e.catalog.Inventory(name))
		e.emptied.SetInventory(name, e.catalog.Inventory(name))
		e.reoffer(name)
	}
	e.restocks++
	for _, g := range e.gangs {
		if len(g.candidates) > 0 {
			e.touch(g)
		}
	}
}

// reoffer brings the queues' capacity, and the bills of a node's pods, in line with what the node has.
func (e *Engine) reoffer(name types.NodeName) {
	m, tariff := e.machine(name), e.cluster.Tariff(name)
	e.addCapacity(m.offers, -1)
	if m.offers = (share.Amounts{}); m.node != nil {
		m.offers = share.Cost(e.allocatable(m), tariff)
	}
	if m.node != nil || name == gpu.Remote {
		for product, worth := range e.catalog.Inventory(name).Products() {
			m.offers.AddGPUs(worth, e.cluster.Product(name, product))
		}
	}
	e.measure(name, m)
	e.unusable.nodeChanged(name)
	if e.addCapacity(m.offers, 1); m.node == nil && m.report == nil && len(m.offers) == 0 {
		delete(e.machines, name)
	}
	for p := range e.podsOn[name] {
		e.reprice(p)
		if p.gang != nil && p.gpus == 0 {
			e.touch(p.gang) // Whether it is in the way of GPUs depends on the node.
		}
	}
	e.rulesChanged()
}

func (e *Engine) measure(name types.NodeName, m *machine) {
	var size int
	if m.node != nil {
		worth := e.cluster.Tariff(name).Worth(m.node.Allocatable) + e.catalog.Inventory(name).Worth()
		size = max(m.size, int((worth+currency.Whole-1)/currency.Whole))
	}
	if size != m.size {
		e.fleet, m.size, e.triageDue = e.fleet+size-m.size, size, e.triageDue || len(e.ailing) > 0
	}
}

func (e *Engine) addCapacity(offers share.Amounts, times int) {
	e.tree.AddCapacity(offers, times)
	for resource, gpus := range offers {
		if product, is := resource.Product(); is {
			e.mix.Supply(product, int64(times)*gpus)
		}
	}
}
