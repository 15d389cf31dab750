package planner

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Refusal says why a request cannot be met.
type Refusal struct {
	Cause Cause
	// Pod is the one that found no node. The others might fit without it.
	Pod      *workload.Pod
	Obstacle explain.Fact
	Notes    []explain.Fact
	// General is set if any request for as many pods of the same classes would be refused too, objections to volumes aside.
	General bool
	// Unoffered is set if no node offers the GPUs under the name that Pod asks for.
	Unoffered bool
}

// Cause is the kind of a refusal.
type Cause int

const (
	// NoRoom is the one cause that more nodes could remove.
	NoRoom Cause = iota
	// Blocked means that a pod lacks something besides a node.
	Blocked
	// Failed means that the rules could not be evaluated.
	Failed
	// Unfinished means that the budget ran out, and the request may well fit.
	Unfinished
)

// maxSubgroupsNamed is more than a message lists.
const maxSubgroupsNamed = 16

// looksPerExplanation is about how often the wording of a refusal looks at each node, for each class.
const looksPerExplanation = 3

func (p *plan) explain() *Refusal {
	classes := groupBy(p.everyPod(), p.class)
	if !p.stopped() {
		p.surveyFirmly()
		p.askEachOnce()
	}
	for _, s := range p.surveys {
		s.perNode = 0 // A guess is no ground for a message.
	}
	r := &Refusal{General: p.coupling <= workload.ByVolumes && !p.personal}
	if p.fatal != nil {
		r.Pod = p.Pods[p.fatal.pod].Pod
		blocked := explain.PodBlocked{Pod: r.Pod.Name, Reason: p.fatal.Reason}
		r.Cause, r.Obstacle = Blocked, blocked
		if p.fatal.Kind == Failure {
			r.Cause, r.Obstacle = Failed, explain.PluginFailed(blocked)
		}
		return r
	}
	if p.exhausted() {
		return p.unfinished()
	}
	pod, obstacle := p.obstacle(classes)
	if p.exhausted() {
		return p.unfinished()
	}
	r.Pod, r.Obstacle, r.Unoffered = p.Pods[pod].Pod, obstacle, p.unoffered
	// Such messages name a pod or a claim.
	r.General = r.General && (p.coupling == workload.Independent || p.deadEnd == nil)
	r.General = r.General && r.Pod.Devices.Never() == "" && !slices.ContainsFunc(p.Pods, func(m Member) bool { return m.Pod.Devices != nil && m.Pod.Devices.Key != m.Pod.Devices.Kind })
	if p.Links == dra.Required && p.Pods[pod].GPUs > currency.Whole {
		// Nodes that the gang needs anyway may bring their links, as when its pool has scaled to zero.
		if !p.cluster.KnowsLinks() && p.tree.Root().GPUs >= p.gpus() {
			r.Cause, r.Obstacle = Blocked, explain.LinksUnknown{}
		}
		if unknown := p.unknownLinks(); unknown.Nodes > 0 {
			r.Notes = append(r.Notes, unknown)
		}
	}
	return r
}

func (p *plan) unfinished() *Refusal {
	return &Refusal{Cause: Unfinished, Pod: p.Pods[0].Pod, Obstacle: explain.Searching{}}
}

// askEachOnce finds what no node would cure in a coupled pod, such as a volume claim that does not exist, even where no node has room.
func (p *plan) askEachOnce() {
	hosts := p.tree.Root().Hosts
	for _, pods := range groupBy(p.everyPod(), p.peers) {
		pod := p.Pods[pods[0]].Pod
		if len(hosts) == 0 || p.stopped() || pod.Traits.Coupling == workload.Independent {
			continue
		}
		objection := p.rules.Check(pod, hosts[0].Node.Name)
		if objection != nil && objection.Kind >= NoNode {
			p.note(rejection{proposal: proposal{pods[0], hosts[0]}, Objection: *objection})
		}
	}
}

// obstacle returns the plainest true reason, and the pod that it concerns.
func (p *plan) obstacle(classes [][]int) (pod int, obstacle explain.Fact) {
	for _, pods := range classes {
		p.look(looksPerExplanation * len(p.hostsFor(pods[0])))
	}
	total := capacity.Resources{}
	for _, pods := range classes {
		first := p.Pods[pods[0]].Pod
		if never := first.Devices.Never(); never != "" {
			return pods[0], explain.NoSuchDevices{Pod: first.Name, Reason: never}
		}
		total.Add(p.requests(pods[0]), len(pods))
		if tooLarge, found := p.oversize(pods); found {
			return pods[0], tooLarge
		}
	}
	everyone := p.everyPod()
	need, shortage := p.deviceShortage(classes)
	if p.Topology.Hard() == (fabric.Constraints{}) {
		if shortage != nil {
			shortage.Need = need
			return shortage.pod, shortage.NotEnoughDevices
		}
		for _, name := range total.Names() {
			if free := p.free(name, classes, total[name]); free < total[name] {
				pod = slices.MaxFunc(classes, func(a, b []int) int { return cmp.Compare(p.request(a[0], name), p.request(b[0], name)) })[0]
				return pod, explain.NotEnough{Need: p.needOf(name, everyone), Free: free, RuledOut: p.ruledOut(pod, p.tree.Root())}
			}
		}
	}
	if len(need.Devices) == 0 {
		need = p.needOf(total.Names()[0], everyone)
	}
	need = p.constrained(need)
	for _, b := range batches(p, p.class) {
		if short := p.shortfall(b, need, len(classes) > 1); short != nil {
			return b.pods[0], short
		}
	}
	if c := p.crowding; c != nil {
		return c.pod, explain.PodsExcludeEachOther{Need: need, Label: c.Label, Port: c.Port, Pods: c.pods, Places: c.places, RuledOut: p.ruledOut(c.pod, p.tree.Root())}
	}
	if end := p.deadEnd; end != nil {
		return end.pod, explain.NoNodeSuits{Need: need, Pod: p.Pods[end.pod].Pod.Name, Fit: end.progress, Pods: len(p.Pods), RuledOut: end.ruledOut}
	}
	return 0, explain.NoRoomTogether{Need: need, Conditions: p.Pods[0].Pod.Devices.Conditions()}
}

// oversize finds a resource of which each of these alike pods asks more than any node has.
func (p *plan) oversize(pods []int) (tooLarge explain.PodTooLarge, found bool) {
	pod, hosts := pods[0], p.tree.Root().Hosts
	for _, name := range p.requests(pod).Names() {
		var largest int64
		for i := 0; i < len(hosts) && largest < p.request(pod, name); i++ {
			largest = max(largest, hosts[i].Node.Allocatable[name])
		}
		if largest > 0 && largest >= p.request(pod, name) {
			continue
		}
		tooLarge = explain.PodTooLarge{Need: p.needOf(name, pods), NoNodes: len(hosts) == 0, Largest: largest}
		if len(hosts) > 0 && largest == 0 {
			p.unoffered = strings.HasSuffix(string(name), "/gpu")
			if p.cluster.Face().Rate(name) > 0 {
				tooLarge.Offered = p.offeredGPUs()
			}
		}
		return tooLarge, true
	}
	return tooLarge, false
}

// shortfall says how much of a batch fits by itself. It returns nil if all of it does.
func (p *plan) shortfall(b *batch, need explain.Need, mixed bool) explain.Fact {
	pod, first, scopes := b.pods[0], p.Pods[b.pods[0]].Pod, p.boundsOf(b.exempt)
	if len(scopes) == 0 {
		return explain.NoDomain{Need: need, Conditions: first.Devices.Conditions()}
	}
	if b.parts != nil {
		if slices.ContainsFunc(scopes, func(scope *cluster.Domain) bool { return len(p.homesFor(b, scope)) > 0 }) {
			return nil
		}
		subgroup := explain.SubgroupLevel{Name: b.subgroup.Name, Level: b.subgroup.Required}
		return explain.NoDomain{Need: need, Subgroup: subgroup, Pod: first.Name, Conditions: first.Devices.Conditions()}
	}
	best, room := p.roomiest(b)
	if room == len(b.pods) {
		return nil
	}
	short := explain.TooFewFit{Need: need, Fit: room, Pods: len(b.pods), Conditions: first.Devices.Conditions()}
	if mixed {
		short.Like = first.Name
	}
	open := p.tree.Root()
	switch {
	case best.Node != nil:
		short.PinnedTo, short.Pod, short.LacksLabel = best.Node.Name, first.Name, p.labelLacking(best, pod)
	case b.exempt:
		short.Exempt = true
	case p.near(best):
		open, short.OwnDomain = best, best.Value
	}
	switch {
	case b.runs == nil || best.Node != nil:
	case b.subgroup.Name == "":
		short.SegmentSize = b.together()
	case b.together() == len(b.pods):
		short.Subgroup = explain.SubgroupLevel{Name: b.subgroup.Name, Level: b.subgroup.Required}
		short.Fit = p.mostOfSubgroup(b.bySubgroup()[0], scopes)
	}
	short.Short, short.RuledOut = p.lacking(pod, best), p.ruledOut(pod, open)
	return short
}

// mostOfSubgroup counts the pods of a subgroup of alike ones that the best domain of its level takes.
func (p *plan) mostOfSubgroup(b *batch, scopes []*cluster.Domain) (most int) {
	s := p.splitter(b.parts[0], len(b.pods), p.allowed(b.pods[0]))
	for _, scope := range scopes {
		for _, home := range p.possibleHomes(b, scope) {
			most = max(most, s.capacity(home))
		}
	}
	return most
}

// lacking lists what keeps a pod off nodes that have enough of its main resource.
func (p *plan) lacking(pod int, scope *cluster.Domain) (lacking []explain.ShortOnNodes) {
	requests, known := p.requests(pod), p.surveys[p.class(pod)]
	names, short := requests.Names(), map[corev1.ResourceName]int{}
	main := p.need(pod)
	hosts := slices.Values(scope.Hosts)
	main.Requests = (capacity.Resources{})
	if main.Devices == nil {
		hosts = p.stocked(scope, names[0])
		main.Requests[names[0]], names = requests[names[0]], names[1:]
	}
	for host := range hosts {
		slots := int64(host.Node.Slots(main))
		if slots == dra.Unlimited {
			slots = int64(max(1, p.tether(pod)))
		}
		if slots == 0 || p.barred(known, host) {
			continue
		}
		for _, name := range names {
			if host.Node.Free[name]/requests[name] < slots {
				short[name]++
			}
		}
	}
	for _, name := range names {
		if short[name] > 0 {
			lacking = append(lacking, explain.ShortOnNodes{Resource: name, Nodes: short[name]})
		}
	}
	return lacking
}

// requests leaves out the resources for which devices may stand in.
func (p *plan) requests(pod int) capacity.Resources {
	subject := p.Pods[pod].Pod
	requests := maps.Clone(subject.Requests)
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ int64) bool { return subject.Devices.Backs(name) })
	return requests
}

func (p *plan) request(pod int, name corev1.ResourceName) int64 {
	if p.Pods[pod].Pod.Devices.Backs(name) {
		return 0
	}
	return p.Pods[pod].Pod.Requests[name]
}

// free sums a resource over the nodes that some pod which needs it may use, and stops once that is enough.
func (p *plan) free(name corev1.ResourceName, classes [][]int, enough int64) (free int64) {
	for host := range p.stocked(p.tree.Root(), name) {
		if free >= enough {
			break
		}
		if amount := host.Node.Free[name]; amount > 0 && slices.ContainsFunc(classes, func(pods []int) bool {
			pin := p.pins[pods[0]]
			return p.request(pods[0], name) > 0 && (pin == nil || pin == host) && !p.barred(p.surveys[p.class(pods[0])], host)
		}) {
			free += amount
		}
	}
	return free
}

// stocked yields the hosts of a domain that may have some of the resource free. On a full cluster, few have a GPU.
func (p *plan) stocked(scope *cluster.Domain, name corev1.ResourceName) iter.Seq[*cluster.Domain] {
	isGPU := p.cluster.AtFace(nil) && p.cluster.Face().Rate(name) > 0
	return func(yield func(*cluster.Domain) bool) {
		for _, host := range scope.Hosts {
			if (!isGPU || host.FreeGPUs > 0) && !yield(host) {
				return
			}
		}
	}
}

// needOf is what those pods ask for of one resource.
func (p *plan) needOf(name corev1.ResourceName, pods []int) explain.Need {
	need := explain.Need{Resource: name, Several: len(p.Pods) > 1, More: len(p.Placed) > 0}
	for _, alike := range groupBy(pods, func(pod int) int64 { return p.request(pod, name) }) {
		if each := p.request(alike[0], name); each > 0 {
			need.Sizes = append(need.Sizes, explain.PodSize{Pods: len(alike), Each: each})
		}
	}
	return need
}

func (p *plan) constrained(need explain.Need) explain.Need {
	if p.required > 0 {
		need.Within = p.Topology.Required
	}
	for _, member := range p.Pods {
		at := len(need.Subgroups)
		for s := range member.Subgroup.Outwards() {
			if level := (explain.SubgroupLevel{Name: s.Name, Level: s.Required, SegmentSize: s.SegmentSize}); s.Required != "" && at < maxSubgroupsNamed && !slices.Contains(need.Subgroups, level) {
				need.Subgroups = slices.Insert(need.Subgroups, at, level)
			}
		}
	}
	need.NVLink = p.Links == dra.Required
	return need
}

func (p *plan) ruledOut(pod int, scope *cluster.Domain) explain.RuledOut {
	ruledOut := explain.RuledOut{}
	for host, objection := range p.surveys[p.class(pod)].barred {
		if scope.Contains(host) {
			ruledOut.Add(objection.Code, objection.Reason, host.Node.Name)
		}
	}
	return ruledOut
}
