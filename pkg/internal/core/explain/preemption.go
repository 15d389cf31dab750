package explain

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file has the notes that say why a gang does not evict others.

// VictimsProtected is a gang that could evict, but for a disruption budget or minRuntime.
type VictimsProtected struct{}

// Code implements Fact.
func (VictimsProtected) Code() v1alpha1.WaitCode { return "VictimsProtected" }

func (VictimsProtected) describe(*report) string {
	return "a disruption budget or minRuntime protects work that it could evict"
}

// AwaitingFreeRoom is a pod that leaves other queues' work alone for now.
type AwaitingFreeRoom struct{ AtMost time.Duration }

// Code implements Fact.
func (AwaitingFreeRoom) Code() v1alpha1.WaitCode { return "AwaitingFreeRoom" }

func (f AwaitingFreeRoom) describe(*report) string {
	return fmt.Sprintf("work keeps ending, so it waits up to %s before it evicts any", f.AtMost)
}

// SearchContinues is a gang that lacks free room, and whose search for victims was cut short.
type SearchContinues struct{}

// Code implements Fact.
func (SearchContinues) Code() v1alpha1.WaitCode { return "SearchContinues" }

func (SearchContinues) describe(*report) string {
	return "the search for other ways to start it is long, and goes on"
}

// Blocker is what stops an eviction that would otherwise go ahead.
type Blocker string

// The brakes.
const (
	Paused           Blocker = "Paused"
	DryRun           Blocker = "DryRun"
	RateLimit        Blocker = "RateLimit"
	DisruptionBudget Blocker = "DisruptionBudget"
	// OtherEviction means that the pods are part of an eviction that has precedence.
	OtherEviction Blocker = "OtherEviction"
)

func (b Blocker) words(pods int) string {
	switch b {
	case Paused:
		return "evictions are paused"
	case DryRun:
		return "this is a dry run"
	case RateLimit:
		return "the limit on evictions a minute is reached"
	case DisruptionBudget:
		return fmt.Sprintf("a disruption budget does not allow for its %d pod(s) to go together", pods)
	default:
		return "it is being evicted for another reason"
	}
}

// EvictionsBlocked is a gang that has found victims, and may not evict them now.
type EvictionsBlocked struct {
	Victims []Victim
	Blocker Blocker
}

// Code implements Fact.
func (EvictionsBlocked) Code() v1alpha1.WaitCode { return "EvictionsBlocked" }

func (f EvictionsBlocked) describe(r *report) string {
	return fmt.Sprintf("it would evict %s, but %s", r.listVictims(f.Victims), f.Blocker.words(0))
}

// Ban is why an eviction for a gang would probably be wasted.
type Ban int

// The bans.
const (
	WasIdle Ban = iota
	FailedToStart
	RejectedByKubelets
	BindsFailing
	AwaitsNodes
)

var banWords = map[Ban]string{
	WasIdle:            "it was evicted as idle",
	FailedToStart:      "it failed to start",
	RejectedByKubelets: "kubelets keep rejecting its pods",
	BindsFailing:       "its binds keep failing",
	AwaitsNodes:        "it waits for new nodes",
}

// MayNotEvict is a gang that may take only free room for now.
type MayNotEvict struct {
	Ban   Ban
	Until time.Time
}

// Code implements Fact.
func (MayNotEvict) Code() v1alpha1.WaitCode { return "MayNotEvict" }

func (f MayNotEvict) describe(r *report) string {
	return banWords[f.Ban] + r.evictsNothingUntil(f.Until)
}

// BindWouldFail is MayNotEvict for a gang whose dry run the API server has refused.
type BindWouldFail struct {
	Bind  BindFailed
	Until time.Time
}

// Code implements Fact.
func (BindWouldFail) Code() v1alpha1.WaitCode { return "BindWouldFail" }

func (f BindWouldFail) describe(r *report) string {
	r.Node = string(f.Bind.Node)
	return fmt.Sprintf("it would be refused the bind of pod %s to node %s (%s)", f.Bind.Pod, f.Bind.Node, f.Bind.Error) + r.evictsNothingUntil(f.Until)
}

func (r *report) evictsNothingUntil(until time.Time) string {
	r.Until = metav1.NewTime(until)
	return ", and so may evict nothing until " + timestamp(until)
}

// Fragmented is a gang within its quota, for which enough GPUs are free but too few are together.
type Fragmented struct {
	// Fragments has the largest first.
	Fragments []Fragment
}

// Fragment is the free GPUs of a node that are too few for a pod.
type Fragment struct {
	Node types.NodeName
	GPUs currency.Milli
}

// Code implements Fact.
func (Fragmented) Code() v1alpha1.WaitCode { return "Fragmented" }

func (f Fragmented) describe(*report) string {
	var total currency.Milli
	var examples []string
	for i, fragment := range f.Fragments {
		total += fragment.GPUs
		if i < maxListed {
			examples = append(examples, fmt.Sprintf("%s on %s", quota.GPU.Quantity(int64(fragment.GPUs)), fragment.Node))
		}
	}
	return fmt.Sprintf(`it is within its quota, but %s are free only in fragments on %d nodes, such as %s; `+
		`after its reclaimWithin Muster joins them, by moving borrowers, Deployment replicas, and gangs with %s or %s: "true"`,
		gpus(total), len(f.Fragments), strings.Join(examples, ", "), keys.CheckpointTimeout, keys.Preemptible)
}
