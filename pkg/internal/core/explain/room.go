package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// This file has the obstacles that more nodes could remove. A field named Conditions is what dra.Ask.Conditions gives.

// The notes that are a part of these obstacles' own clauses.
const (
	topologyRequired    v1alpha1.WaitCode = "TopologyRequired"
	otherResourcesShort v1alpha1.WaitCode = "OtherResourcesShort"
	podsInEachOthersWay v1alpha1.WaitCode = "PodsInEachOthersWay"
)

// NotEnough is a resource of which too little is free in total.
type NotEnough struct {
	Need
	Free     int64
	RuledOut RuledOut
}

// Code implements Fact.
func (f NotEnough) Code() v1alpha1.WaitCode {
	if capacity.IsGPU(f.Resource) {
		return "NotEnoughGPUs"
	}
	return "NotEnoughResources"
}

func (f NotEnough) describe(r *report) string {
	r.Free = f.quantity(f.Free)
	verb := "are"
	if r.Free == "1" || f.Resource == corev1.ResourceMemory || f.Resource == corev1.ResourceEphemeralStorage {
		verb = "is"
	}
	text := fmt.Sprintf("%s; %s %s free", f.words(r), r.Free, verb)
	if len(f.RuledOut) > 0 {
		text += " where it may run" + f.RuledOut.words(r)
	}
	return text
}

// NotEnoughDevices is a request for which too few devices are free, wherever they are.
type NotEnoughDevices struct {
	Need
	Free int
	// Request is empty if the pod has only one.
	Request    string
	RuledOut   RuledOut
	Conditions string
}

// Code implements Fact.
func (NotEnoughDevices) Code() v1alpha1.WaitCode { return "NotEnoughDevices" }

func (f NotEnoughDevices) describe(r *report) string {
	r.Free = v1alpha1.Amount(strconv.Itoa(f.Free))
	var request string
	if f.Request != "" {
		request = " request " + f.Request
	}
	free := fmt.Sprintf("%d that match%s are free", f.Free, request)
	if f.Free == 1 {
		free = fmt.Sprintf("1 that matches%s is free", request)
	}
	return f.words(r) + "; " + free + f.RuledOut.words(r) + f.Conditions
}

// NoSuchDevices is a claim that no node could meet even if it were empty.
type NoSuchDevices struct{ Pod, Reason string }

// Code implements Fact.
func (NoSuchDevices) Code() v1alpha1.WaitCode { return "NoSuchDevices" }

func (f NoSuchDevices) describe(r *report) string {
	return "cannot get devices" + about(r.gang, " for", f.Pod) + ": " + f.Reason
}

// PodTooLarge is a pod that asks for more of a resource than any node has.
type PodTooLarge struct {
	Need
	NoNodes bool
	Largest int64
	// Offered are the names under which nodes do offer GPUs, if none has that resource.
	Offered []string
}

// Code implements Fact.
func (PodTooLarge) Code() v1alpha1.WaitCode { return "PodTooLarge" }

func (f PodTooLarge) describe(r *report) string {
	r.Limit = f.quantity(f.Largest)
	needs := f.words(r)
	switch {
	case f.NoNodes:
		return needs + "; the cluster has no nodes"
	case f.Largest > 0:
		return fmt.Sprintf("%s; no node has more than %s", needs, r.Limit)
	case len(f.Offered) > 0:
		return fmt.Sprintf("%s; no node has any %s; nodes offer %.300s", needs, f.Resource, strings.Join(f.Offered, ", "))
	}
	return fmt.Sprintf("%s; no node has any %s", needs, f.Resource)
}

// TooFewFit is a group of alike pods of which only some fit.
type TooFewFit struct {
	Need
	Fit, Pods int
	// SegmentSize is 0 unless the pods come in segments.
	SegmentSize int
	// Like names one of the pods, if the gang has others that differ.
	Like string
	// Subgroup is set if the pods make up one that has a name. Fit then counts those that one domain of its level takes.
	Subgroup SubgroupLevel
	// PinnedTo is set if the pods select one node, and Exempt if they need not be in the gang's domain.
	PinnedTo types.NodeName
	Exempt   bool
	// LacksLabel is a level that Pod requires, and that the selected node is outside of.
	LacksLabel fabric.Key
	Pod        string
	// OwnDomain is set if the gang is tied to one domain by the members that it has there.
	OwnDomain string
	// Short lists the other resources that keep the pods off nodes.
	Short      []ShortOnNodes
	RuledOut   RuledOut
	Conditions string
}

// ShortOnNodes counts the nodes that have too little of a resource.
type ShortOnNodes struct {
	Resource corev1.ResourceName
	Nodes    int
}

// Code implements Fact.
func (f TooFewFit) Code() v1alpha1.WaitCode {
	if f.PinnedTo != "" || (f.Within == "" || f.Exempt) && len(f.Subgroups) == 0 {
		return "NoRoomOnNodes"
	}
	return "NoRoomInDomain"
}

func (f TooFewFit) describe(r *report) string {
	room := Count(f.Fit, "such pod")
	switch {
	case f.SegmentSize > 0:
		room = fmt.Sprintf("%d of the %s", f.Fit/f.SegmentSize, Count(f.Pods/f.SegmentSize, "segment"))
	case f.Subgroup.Name != "":
		room = fmt.Sprintf("%d of the %s of %s", f.Fit, Count(f.Pods, "pod"), f.Subgroup.Name)
	case f.Like != "":
		room = fmt.Sprintf("%d of the %s like %s", f.Fit, Count(f.Pods, "pod"), f.Like)
	}
	text := f.words(r)
	switch {
	case f.LacksLabel != "":
		r.Node = string(f.PinnedTo)
		text += fmt.Sprintf("; the selected node, %s, lacks the label %s, which pod %s is not exempt from", f.PinnedTo, f.LacksLabel, f.Pod)
	case f.PinnedTo != "":
		r.Node = string(f.PinnedTo)
		text += fmt.Sprintf("; the selected node, %s, has room for %s", f.PinnedTo, room)
	case f.Subgroup.Name != "":
		text += fmt.Sprintf("; the best %s has room for %s", f.Subgroup.Level.Noun(), room)
	case f.Within == "" || f.Exempt:
		text += "; the nodes have room for " + room
	case f.OwnDomain != "":
		text += fmt.Sprintf("; its %s, %s, has room for %s", f.Within.Noun(), f.OwnDomain, room)
	default:
		text += fmt.Sprintf("; the best %s has room for %s", f.Within.Noun(), room)
	}
	if len(f.Short) > 0 {
		r.note(otherResourcesShort)
	}
	for _, short := range f.Short {
		text += fmt.Sprintf("; on %s there is too little %s", Count(short.Nodes, "node"), short.Resource)
	}
	return text + f.RuledOut.words(r) + f.Conditions
}

// NoDomain is a gang or a subgroup for which no domain is open at all.
type NoDomain struct {
	Need
	// Subgroup is the one that has no room, and Pod names one of its pods. They are empty if no node has the labels of all the levels.
	Subgroup   SubgroupLevel
	Pod        string
	Conditions string
}

// Code implements Fact.
func (NoDomain) Code() v1alpha1.WaitCode { return "NoRoomInDomain" }

func (f NoDomain) describe(r *report) string {
	if f.Pod == "" {
		return f.words(r) + "; no node has all those labels" + f.Conditions
	}
	subgroup := cmp.Or(f.Subgroup.Name, "the segment of pod "+f.Pod)
	return fmt.Sprintf("%s; no %s that %s may use has room for it%s", f.words(r), f.Subgroup.Level.Noun(), subgroup, f.Conditions)
}

// PodsExcludeEachOther is a gang with more pods that need a place of their own than there are places.
type PodsExcludeEachOther struct {
	Need
	// Label is that of their anti-affinity. Where it is empty, they all need Port.
	Label        fabric.Key
	Port         string
	Pods, Places int
	RuledOut     RuledOut
}

// Code implements Fact.
func (PodsExcludeEachOther) Code() v1alpha1.WaitCode { return "NoRoomTogether" }

func (f PodsExcludeEachOther) describe(r *report) string {
	cause := fmt.Sprintf("each needs a %s of its own, by their anti-affinity", f.Label.Noun())
	if f.Label == "" {
		cause = "each needs a node of its own, for host port " + f.Port
	}
	return f.words(r) + "; " + onlySomeFit(r, f.Places, f.Pods) + cause + f.RuledOut.words(r)
}

// NoNodeSuits is the pod at which the search got stuck.
type NoNodeSuits struct {
	Need
	Pod       string
	Fit, Pods int
	RuledOut  RuledOut
}

// Code implements Fact.
func (NoNodeSuits) Code() v1alpha1.WaitCode { return "NoRoomTogether" }

func (f NoNodeSuits) describe(r *report) string {
	return f.words(r) + "; " + onlySomeFit(r, f.Fit, f.Pods) + "no node with room suits pod " + f.Pod + f.RuledOut.words(r)
}

func onlySomeFit(r *report, fit, pods int) string {
	if fit == 0 {
		return ""
	}
	r.note(podsInEachOthersWay)
	return fmt.Sprintf("no way was found to fit more than %d of these %d pods together: ", fit, pods)
}

// NoRoomTogether is a gang of unlike pods, each kind of which would fit by itself.
type NoRoomTogether struct {
	Need
	Conditions string
}

// Code implements Fact.
func (NoRoomTogether) Code() v1alpha1.WaitCode { return "NoRoomTogether" }

func (f NoRoomTogether) describe(r *report) string {
	return f.words(r) + "; there is room for each kind of pod, but not for all together" + f.Conditions
}

// LinksUnknown is a gang that requires NVLink, in a cluster where no node reports its links.
type LinksUnknown struct{}

// Code implements Fact.
func (LinksUnknown) Code() v1alpha1.WaitCode { return "LinksUnknown" }

func (LinksUnknown) describe(*report) string {
	return "needs each pod's GPUs to share NVLink, and no GPUNode says how any node's GPUs are linked"
}

// FarDownTheLine is an obstacle without the figures that change whenever a pod starts or ends.
// Keeping those up to date for a long line would rewrite all its pods each time.
type FarDownTheLine struct {
	Obstacle Fact
	Queue    quota.Name
	Behind   int
}

// Code implements Fact.
func (f FarDownTheLine) Code() v1alpha1.WaitCode { return f.Obstacle.Code() }

func (f FarDownTheLine) describe(r *report) string {
	var needs string
	if room, hasNeed := f.Obstacle.(interface{ need() Need }); hasNeed {
		needs = room.need().words(r)
	} else {
		needs = f.Obstacle.describe(r)
	}
	r.Behind = f.Behind
	if f.Code() == OverUserLimit {
		return fmt.Sprintf("%s; at least %d gangs are ahead of it in queue %s", needs, f.Behind, f.Queue)
	}
	return fmt.Sprintf("%s; there is no room for that, and at least %d gangs are ahead of it in queue %s", needs, f.Behind, f.Queue)
}
