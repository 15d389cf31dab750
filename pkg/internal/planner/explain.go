package planner

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Refusal says why a request cannot be met.
type Refusal struct {
	Cause Cause
	// Pod is the one that found no node. The others might fit without it.
	Pod *workload.Pod
	// Detail follows the gang's name: "needs 32 GPUs (4 × 8); 24 are free".
	Detail string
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
	// Unfinished means that the budget ran out, and the request may well fit. It has no Detail.
	Unfinished
)

// looksPerExplanation is about how often the wording of a refusal looks at each node, for each class.
const looksPerExplanation = 3

// maxListed bounds each list in a message.
const maxListed = 3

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
		r.Pod, r.Cause = p.Pods[p.fatal.pod].Pod, Blocked
		if p.fatal.Kind == Failure {
			r.Cause = Failed
		}
		r.Detail = "cannot start" + about(r.Pod, ", because of") + ": " + p.fatal.Reason
		return r
	}
	if p.exhausted() {
		return p.unfinished()
	}
	pod, detail := p.obstacle(classes)
	if p.exhausted() {
		return p.unfinished()
	}
	r.Pod, r.Detail, r.Unoffered = p.Pods[pod].Pod, detail, p.unoffered
	// Such messages name a pod or a claim.
	r.General = r.General && (p.coupling == workload.Independent || p.deadEnd == nil)
	r.General = r.General && r.Pod.Devices.Never() == "" && !slices.ContainsFunc(p.Pods, func(m Member) bool { return m.Pod.Devices != nil && m.Pod.Devices.Key != m.Pod.Devices.Kind })
	if p.Links == gpu.Required && p.Pods[pod].GPUs > currency.Whole {
		if !p.cluster.KnowsLinks() {
			r.Cause, r.Detail = Blocked, "needs each pod's GPUs to share NVLink, and no GPUNode says how any node's GPUs are linked"
		}
		r.Detail += p.unknownLinks()
	}
	return r
}

func (p *plan) unfinished() *Refusal { return &Refusal{Cause: Unfinished, Pod: p.Pods[0].Pod} }

// askEachOnce finds what no node would cure in a coupled pod, such as a volume claim that does not exist, even where no node has room.
func (p *plan) askEachOnce() {
	spots := p.tree.Root().Spots
	for _, pods := range groupBy(p.everyPod(), p.peers) {
		pod := p.Pods[pods[0]].Pod
		if len(spots) == 0 || p.stopped() || pod.Traits.Coupling == workload.Independent {
			continue
		}
		objection := p.rules.Check(pod, spots[0].Node.Name)
		if objection != nil && objection.Kind >= NoNode {
			p.note(rejection{seat: seat{pods[0], spots[0]}, Objection: *objection})
		}
	}
}

// about names the pod, unless it is the whole gang and so has been named already.
func about(pod *workload.Pod, preposition string) string {
	if pod.Gang.Lone != "" {
		return ""
	}
	return preposition + " pod " + pod.Name
}

// obstacle returns the plainest true reason, and the pod that it concerns.
func (p *plan) obstacle(classes [][]int) (pod int, detail string) {
	p.look(len(classes) * looksPerExplanation * len(p.tree.Root().Spots))
	total := capacity.Resources{}
	for _, pods := range classes {
		if never := p.Pods[pods[0]].Pod.Devices.Never(); never != "" {
			return pods[0], "cannot get devices" + about(p.Pods[pods[0]].Pod, " for") + ": " + never
		}
		total.Add(p.requests(pods[0]), len(pods))
		if name, most, found := p.oversize(pods[0]); found {
			return pods[0], fmt.Sprintf("needs %s; %s", p.amount(name, pods), most)
		}
	}
	everyone := p.everyPod()
	devices, shortage := p.deviceShortage(classes)
	if p.required == 0 && p.segment == 0 {
		if shortage != nil {
			return shortage.pod, "needs " + devices + "; " + shortage.text
		}
		for _, name := range total.Names() {
			if free := p.free(name, classes, total[name]); free < total[name] {
				pod = slices.MaxFunc(classes, func(a, b []int) int { return cmp.Compare(p.request(a[0], name), p.request(b[0], name)) })[0]
				others := p.ruledOut(pod, p.tree.Root())
				if others != "" {
					others = " where it may run" + others
				}
				return pod, fmt.Sprintf("needs %s; %s%s", p.amount(name, everyone), areFree(name, free), others)
			}
		}
	}
	needs := "needs " + cmp.Or(devices, p.amount(total.Names()[0], everyone)) + p.constraints()
	for _, b := range batches(p, p.class) {
		if short, found := p.shortfall(b, len(classes) > 1); found {
			return b.pods[0], needs + "; " + short + p.Pods[b.pods[0]].Pod.Devices.Conditions()
		}
	}
	if c := p.crowding; c != nil {
		return c.pod, needs + "; " + c.String() + p.ruledOut(c.pod, p.tree.Root())
	}
	if end := p.deadEnd; end != nil {
		needs += "; "
		if end.seated > 0 {
			needs += fmt.Sprintf("no way was found to fit more than %d of these %d pods together: ", end.seated, len(p.Pods))
		}
		return end.pod, fmt.Sprintf("%sno node with room suits pod %s%s", needs, p.Pods[end.pod].Pod.Name, list(end.reasons))
	}
	return 0, needs + "; there is room for each kind of pod, but not for all together" + p.Pods[0].Pod.Devices.Conditions()
}

// oversize finds a resource of which the pod asks more than any node has.
func (p *plan) oversize(pod int) (name corev1.ResourceName, most string, found bool) {
	spots := p.tree.Root().Spots
	for _, name := range p.requests(pod).Names() {
		var largest int64
		for i := 0; i < len(spots) && largest < p.request(pod, name); i++ {
			largest = max(largest, spots[i].Node.Allocatable[name])
		}
		switch {
		case len(spots) == 0:
			return name, "the cluster has no nodes", true
		case largest == 0:
			most, p.unoffered = fmt.Sprintf("no node has any %s", name), strings.HasSuffix(string(name), "/gpu")
			if p.cluster.Face().Rate(name) > 0 {
				most += p.offeredGPUs()
			}
			return name, most, true
		case largest < p.request(pod, name):
			return name, "no node has more than " + capacity.Quantity(name, largest), true
		}
	}
	return "", "", false
}

// shortfall says how much of a batch fits by itself, if not all of it does.
func (p *plan) shortfall(b *batch, mixed bool) (text string, found bool) {
	pod, noun := b.pods[0], p.Topology.Required.Noun()
	if len(p.bounds) == 0 {
		return "no node has both labels", true
	}
	if b.parts != nil {
		for _, scope := range p.bounds {
			if len(p.homesFor(b, scope)) > 0 {
				return "", false
			}
		}
		return fmt.Sprintf("no %s that the segment of pod %s may use has room for it", p.Topology.Segment.Noun(), p.Pods[pod].Pod.Name), true
	}
	s := p.splitter(b, len(b.pods), p.allowed(pod))
	best := slices.MaxFunc(p.bounds, func(a, b *cluster.Domain) int { return cmp.Compare(s.capacity(a), s.capacity(b)) })
	fit := s.capacity(best)
	if fit == len(b.pods) {
		return "", false
	}
	room := plural(fit, "such pod")
	switch {
	case b.run > 0:
		room = fmt.Sprintf("%d of the %s", fit/b.run, plural(len(b.pods)/b.run, "segment"))
	case mixed:
		room = fmt.Sprintf("%d of the %s like %s", fit, plural(len(b.pods), "pod"), p.Pods[pod].Pod.Name)
	}
	switch {
	case p.required == 0:
		text = "the nodes have room for " + room
	case p.near(best):
		text = fmt.Sprintf("its %s, %s, has room for %s", noun, best.Value, room)
	default:
		text = fmt.Sprintf("the best %s has room for %s", noun, room)
	}
	open := p.tree.Root()
	if p.near(best) {
		open = best
	}
	return text + p.lacking(pod, best) + p.ruledOut(pod, open), true
}

// lacking names what keeps a pod off nodes that have enough of its main resource.
func (p *plan) lacking(pod int, scope *cluster.Domain) string {
	requests, known := p.requests(pod), p.surveys[p.class(pod)]
	names, short := requests.Names(), map[corev1.ResourceName]int{}
	main := p.need(pod)
	spots := slices.Values(scope.Spots)
	if main.Requests = (capacity.Resources{}); main.Devices == nil {
		spots = p.stocked(scope, names[0])
		main.Requests[names[0]], names = requests[names[0]], names[1:]
	}
	for spot := range spots {
		slots := int64(spot.Node.Slots(main))
		if slots == gpu.Unlimited {
			slots = int64(max(1, p.tether(pod)))
		}
		if slots == 0 || p.barred(known, spot) {
			continue
		}
		for _, name := range names {
			if spot.Node.Free[name]/requests[name] < slots {
				short[name]++
			}
		}
	}
	var text string
	for _, name := range names {
		if short[name] > 0 {
			text += fmt.Sprintf("; on %s there is too little %s", plural(short[name], "node"), name)
		}
	}
	return text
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
	for spot := range p.stocked(p.tree.Root(), name) {
		if free >= enough {
			break
		}
		if amount := spot.Node.Free[name]; amount > 0 && slices.ContainsFunc(classes, func(pods []int) bool {
			return p.request(pods[0], name) > 0 && !p.barred(p.surveys[p.class(pods[0])], spot)
		}) {
			free += amount
		}
	}
	return free
}

// stocked yields the spots of a domain that may have some of the resource free. On a full cluster, few have a GPU.
func (p *plan) stocked(scope *cluster.Domain, name corev1.ResourceName) iter.Seq[*cluster.Domain] {
	isGPU := p.cluster.AtFace(nil) && p.cluster.Face().Rate(name) > 0
	return func(yield func(*cluster.Domain) bool) {
		for _, spot := range scope.Spots {
			if (!isGPU || spot.FreeGPUs > 0) && !yield(spot) {
				return
			}
		}
	}
}

func areFree(name corev1.ResourceName, amount int64) string {
	quantity := capacity.Quantity(name, amount)
	if quantity == "1" || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		return quantity + " is free"
	}
	return quantity + " are free"
}

// amount writes what pods need of a resource: "32 GPUs (4 × 8)".
func (p *plan) amount(name corev1.ResourceName, pods []int) string {
	var total int64
	var terms []string
	for _, alike := range groupBy(pods, func(pod int) int64 { return p.request(pod, name) }) {
		if each := p.request(alike[0], name); each > 0 {
			total += each * int64(len(alike))
			terms = append(terms, fmt.Sprintf("%d × %s", len(alike), capacity.Quantity(name, each)))
		}
	}
	text := capacity.Describe(name, total)
	if len(terms) > maxListed {
		terms = append(terms[:maxListed], "…")
	}
	if len(p.Pods) > 1 {
		text += " (" + strings.Join(terms, ", ") + ")"
	}
	if len(p.Placed) > 0 {
		text += " more"
	}
	return text
}

func (p *plan) constraints() (text string) {
	within := func(noun string) string {
		if noun == "node" {
			return " on one node"
		}
		return " under one " + noun
	}
	if p.required > 0 {
		text = within(p.Topology.Required.Noun())
	}
	if p.segment > 0 {
		text += ", each segment" + within(p.Topology.Segment.Noun())
	}
	if p.Links == gpu.Required {
		text += ", with each pod's GPUs sharing NVLink"
	}
	return text
}

func (p *plan) ruledOut(pod int, scope *cluster.Domain) string {
	reasons := map[string]int{}
	for spot, objection := range p.surveys[p.class(pod)].barred {
		if scope.Contains(spot) {
			reasons[objection.Reason]++
		}
	}
	return list(reasons)
}

// list gives the commonest reasons for ruling nodes out, worded as kube-scheduler words them.
func list(reasons map[string]int) string {
	if len(reasons) == 0 {
		return ""
	}
	texts := slices.SortedFunc(maps.Keys(reasons), func(a, b string) int { return cmp.Or(cmp.Compare(reasons[b], reasons[a]), cmp.Compare(a, b)) })
	texts = texts[:min(len(texts), maxListed)]
	for i, reason := range texts {
		texts[i] = fmt.Sprintf("%d %s", reasons[reason], reason)
	}
	return "; ruled out: " + strings.Join(texts, ", ")
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
