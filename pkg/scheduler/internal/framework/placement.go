package framework

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
)

// errRolledBack is the failure of a member that was itself fine.
var errRolledBack = errors.New("another member of the gang could not be reserved")

// rollbackName stands for errRolledBack where a rejection can carry only a plugin's name and a text.
const rollbackName = config.GangPlugin + "/rollback"

// permitPoll is how often waiting members are looked at, since kube-scheduler does not tell one Permit plugin of another's consent.
const permitPoll = 50 * time.Millisecond

func rolledBack() *fwk.Status { return fwk.NewStatus(fwk.Unschedulable).WithError(errRolledBack) }

// placement takes the pods of one Place through their scheduling cycles, back to back. No other pod is
// scheduled in between, so two gangs never hold a piece each.
type placement struct {
	handle   fwk.Handle
	bindings []action.Binding
	// guarded is set where an out-of-tree plugin may delay or refuse a member that is reserved.
	guarded bool
	// begun and reserved count the cycles that have started, and those that have passed Reserve.
	begun, reserved int
	// failed is set, from any goroutine, when a member gives its reservation up.
	failed atomic.Bool
	// unprepared counts what must happen before any member binds: each member's claims are written and,
	// if guarded, each has passed PreBind. settled is closed once that is nothing, or the placement has failed.
	unprepared atomic.Int32
	settled    chan struct{}
	settle     func()
}

func newPlacement(handle fwk.Handle, bindings []action.Binding, guarded bool) *placement {
	p := &placement{handle: handle, bindings: bindings, guarded: guarded, settled: make(chan struct{})}
	p.settle = sync.OnceFunc(func() { close(p.settled) })
	for _, binding := range bindings {
		if binding.Devices != nil {
			p.unprepared.Add(1)
		}
		if guarded {
			p.unprepared.Add(1)
		}
	}
	if p.unprepared.Load() == 0 {
		p.settle()
	}
	return p
}

// fail rejects the members that still wait. It does so only once, because they may be in a new placement by a later call.
func (p *placement) fail() {
	failedBefore := p.failed.Swap(true)
	if !failedBefore {
		p.settle()
		p.rejectWaiting()
	}
}

func (p *placement) prepared() {
	if p.unprepared.Add(-1) == 0 {
		p.settle()
	}
}

// awaitPrepared reports whether the members may bind.
func (p *placement) awaitPrepared(ctx context.Context) bool {
	select {
	case <-p.settled:
	case <-ctx.Done():
	}
	return p.unprepared.Load() == 0
}

// next returns the pod for the next cycle. When there is none the cycles are over: either the pods are on their way to
// bind, or those reserved have been rejected and the ones returned here never will be reserved.
func (p *placement) next(ctx context.Context) (next *action.Binding, dropped []action.Binding) {
	switch {
	case p.failed.Load():
		p.rejectWaiting() // The last cycle may have begun to wait since.
	case p.reserved == len(p.bindings):
		if p.guarded {
			go p.allowOncePermitted(ctx)
		}
	case p.reserved == p.begun:
		p.begun++
		return &p.bindings[p.begun-1], nil
	default:
		p.fail()
	}
	return nil, p.bindings[p.reserved:]
}

// allowOncePermitted keeps every member waiting until no other plugin keeps any. So no claim or volume is
// written for a gang that is then refused, and kube-scheduler rejects a member that is deleted meanwhile.
func (p *placement) allowOncePermitted(ctx context.Context) {
	ticker := time.NewTicker(permitPoll)
	defer ticker.Stop()
	for permitted := 0; permitted < len(p.bindings); {
		pod := p.handle.GetWaitingPod(p.bindings[permitted].Pod.UID)
		if pod != nil && slices.Equal(pod.GetPendingPlugins(), []string{config.GangPlugin}) {
			permitted++
			continue
		}
		select {
		case <-ticker.C:
		case <-p.settled:
			return
		case <-ctx.Done():
			return
		}
	}
	if !p.failed.Load() {
		p.allowWaiting()
	}
}

// current returns the binding of the cycle in progress, if that is the pod's.
func (p *placement) current(pod types.UID) *action.Binding {
	if p == nil || p.begun == 0 || p.bindings[p.begun-1].Pod.UID != pod {
		return nil
	}
	return &p.bindings[p.begun-1]
}

func (p *placement) allowWaiting() {
	p.eachWaiting(func(pod fwk.WaitingPod) { pod.Allow(config.GangPlugin) })
}

// rejectWaiting does not reach the pods that were let through already. They go on.
func (p *placement) rejectWaiting() {
	p.eachWaiting(func(pod fwk.WaitingPod) { pod.Reject(rollbackName, errRolledBack.Error()) })
}

func (p *placement) eachWaiting(do func(fwk.WaitingPod)) {
	for _, binding := range p.bindings {
		if pod := p.handle.GetWaitingPod(binding.Pod.UID); pod != nil {
			do(pod)
		}
	}
}

// causeOf says why a pod of a placement failed. It is empty if the pod was only rolled back.
func causeOf(status *fwk.Status) string {
	if unfit, is := errors.AsType[*upstream.FitError](status.AsError()); is {
		// Only the pinned node was tried. Counting the others, as the error does, would mislead.
		status = fwk.NewStatus(fwk.Unschedulable, cmp.Or(unfit.Diagnosis.PreFilterMsg, "the node is gone"))
		unfit.Diagnosis.NodeToStatus.ForEachExplicitNode(func(_ string, onNode *fwk.Status) { status = onNode })
	}
	if status.Plugin() == rollbackName || errors.Is(status.AsError(), errRolledBack) {
		return ""
	}
	return rules.Describe(status)
}
