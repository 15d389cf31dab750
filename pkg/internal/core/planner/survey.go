package planner

import (
	"maps"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// survey is what the rules allow one class of pod. Classes with the same answers share one.
type survey struct {
	// barred has the objection to each node that is ruled out.
	barred map[*cluster.Domain]Objection
	// perNode is a guess, from one node, at how many members any node takes. It is 0 until then.
	perNode int
}

// rejection is an objection to one proposal.
type rejection struct {
	proposal
	Objection
	// company counts the members that were on the node already.
	company int
}

// maxFragments bounds the nodes that are asked about only to make a count of free GPUs exact.
const maxFragments = 32

func (p *plan) note(r rejection) {
	p.personal = p.personal || !r.General && !r.ToVolumes
	if p.fatal == nil && (r.Kind == NoNode || r.Kind == Failure) {
		p.fatal = &r
	}
}

// verify returns the first proposal that the rules reject.
func (p *plan) verify(proposals layout) *rejection {
	defer p.rewind(0)
	for _, s := range proposals {
		if objection := p.admit(s); objection != nil {
			return &rejection{s, *objection, p.members[s.host]}
		}
	}
	return nil
}

// learn narrows the nodes after a rejection, and reports whether it could.
func (p *plan) learn(r rejection) bool {
	if p.stopped() {
		return false
	}
	s := p.survey(r.pod)
	if _, barred := s.barred[r.host]; barred {
		return !p.stopped()
	}
	// The node would take the pod alone. Host ports, anti-affinity and devices limit every node alike.
	if r.company > 0 && (s.perNode == 0 || r.company < s.perNode) {
		s.perNode = r.company
		return true
	}
	return false
}

// survey asks about every node that has room for the pod, and some with a GPU to spare, once for each class.
// No proposal may be taken meanwhile.
func (p *plan) survey(pod int) *survey {
	if known := p.surveys[p.class(pod)]; known != nil {
		return known
	}
	s := &survey{barred: map[*cluster.Domain]Objection{}}
	p.look(len(p.hostsFor(pod)))
	gauge, subject := p.gauge(pod), p.Pods[pod].Pod
	fragments := int(min(p.Pods[pod].GPUs, 1)) * maxFragments
	for _, host := range p.hostsFor(pod) {
		slots := gauge.Slots(host)
		if p.stopped() || slots == 0 && (fragments == 0 || host.FreeGPUs == 0) {
			continue
		}
		if slots == 0 {
			fragments--
		}
		if objection := p.rules.Check(subject, host.Node.Name); objection != nil && (objection.Kind != Full || slots > 0) {
			s.barred[host] = *objection
			p.note(rejection{proposal: proposal{pod, host}, Objection: *objection})
		}
	}
	if p.pins[pod] == nil {
		same := slices.IndexFunc(p.shared, func(other *survey) bool { return maps.Equal(other.barred, s.barred) })
		if same < 0 {
			same, p.shared = len(p.shared), append(p.shared, s)
		}
		s = p.shared[same]
	}
	p.surveys[p.class(pod)] = s
	return s
}

// surveyFirmly leaves, for each class, a survey of only what holds for all its pods in any company.
// A coupled pod's own answers say nothing of its siblings', nor of itself once they are placed.
func (p *plan) surveyFirmly() {
	for _, alike := range groupBy(p.everyPod(), p.class) {
		s, pod := p.survey(alike[0]), p.Pods[alike[0]].Pod
		if pod.Traits.Coupling == workload.Independent {
			continue
		}
		sameVolumes := len(groupBy(alike, p.peers)) == 1
		firm := &survey{barred: maps.Clone(s.barred)}
		p.look(len(s.barred))
		maps.DeleteFunc(firm.barred, func(_ *cluster.Domain, o Objection) bool { return !o.General && (!o.ToVolumes || !sameVolumes) })
		p.surveys[pod.Traits.Class] = firm
	}
}

// limit caps the pods that a node may take, whatever its room. A nil limit caps nothing.
type limit func(host *cluster.Domain) int

// allowed is the limit that follows from what is known of a pod so far.
func (p *plan) allowed(pod int) limit {
	s, tether, pin := p.surveys[p.class(pod)], p.tether(pod), p.pins[pod]
	if s == nil && p.Avoid == nil && tether == 0 && pin == nil {
		return nil
	}
	return func(host *cluster.Domain) int {
		switch {
		case pin != nil && host != pin || p.barred(s, host) || tether > 0 && !p.canTake(host, pod, tether):
			return 0
		case s != nil && s.perNode > 0:
			return max(0, s.perNode-p.members[host])
		}
		return math.MaxInt
	}
}

func (p *plan) barred(s *survey, host *cluster.Domain) bool {
	if s != nil {
		if _, barred := s.barred[host]; barred {
			return true
		}
	}
	return p.Avoid != nil && p.Avoid(host.Node)
}
