package framework

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/kube/outcome"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
	"github.com/muster-scheduler/muster/pkg/internal/kube/scaledown"
)

// The placement ends every Permit wait, and within milliseconds for most gangs. The timeout is a backstop.
const (
	permitTimeout       = 30 * time.Second
	permitTimeoutPerPod = 20 * time.Millisecond
	// guardedPermitTimeout is the most that kube-scheduler grants any plugin, so another's timeout comes first.
	guardedPermitTimeout = 15 * time.Minute
)

// bindTimeout frees the place of a bind that hangs, as on a webhook, for other tenants' binds.
const bindTimeout = 15 * time.Second

const pinKey fwk.StateKey = config.GangPlugin + "/pin"

// Gang pins each pod to the node that the engine chose, and lets no member bind until all are reserved.
type Gang struct {
	arguments.Plugin
	handle fwk.Handle
	cycles *cycles
}

var (
	_ fwk.PreFilterPlugin   = &Gang{}
	_ fwk.FilterPlugin      = &Gang{}
	_ fwk.ReservePlugin     = &Gang{}
	_ fwk.PermitPlugin      = &Gang{}
	_ fwk.BindPlugin        = &Gang{}
	_ fwk.EnqueueExtensions = &Gang{}
)

// pin is a pod's part in a placement. A cycle state without one belongs to a question from the planner.
type pin struct {
	*action.Binding
	placement *placement
}

func (p *pin) Clone() fwk.StateData { return p }

func pinOf(state fwk.CycleState) *pin {
	data, _ := state.Read(pinKey)
	p, _ := data.(*pin)
	return p
}

// EventsToRegister asks for nothing, since the engine sees pods and nodes itself. The default is every event.
func (*Gang) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// PreFilter narrows the cycle to the planned node.
func (g *Gang) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if rules.IsTrial(state) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	binding := g.cycles.placement.current(pod.UID)
	if binding == nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod has no planned node")
	}
	state.Write(pinKey, &pin{binding, g.cycles.placement})
	return &fwk.PreFilterResult{NodeNames: sets.New(string(binding.Node))}, nil
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (*Gang) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter repeats the pin, because kube-scheduler tries a pod's nominated node whatever PreFilter says.
func (*Gang) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if string(pinOf(state).Node) != node.Node().Name {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "another node is planned for the pod")
	}
	return nil
}

// Reserve has nothing to take: the engine booked the room when it planned. It is here for Unreserve.
func (*Gang) Reserve(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status { return nil }

// Unreserve fails the placement, so that members that still wait are rolled back.
func (*Gang) Unreserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) {
	if p := pinOf(state); p != nil {
		p.placement.fail()
	}
}

// Permit holds each member until the last, which lets them all go. A guarded placement does that itself.
func (*Gang) Permit(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	p := pinOf(state).placement
	if p.failed.Load() {
		return rolledBack(), 0
	}
	p.reserved++
	switch {
	case p.guarded:
		return fwk.NewStatus(fwk.Wait), guardedPermitTimeout
	case p.reserved < len(p.bindings):
		return fwk.NewStatus(fwk.Wait), permitTimeout + time.Duration(len(p.bindings))*permitTimeoutPerPod
	}
	p.allowWaiting()
	return nil, 0
}

// Bind sends the marks with the binding. The API server copies them to the pod in the same write.
func (g *Gang) Bind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	p := pinOf(state).placement
	if p.guarded {
		p.prepared()
	}
	prepared := p.awaitPrepared(ctx)
	if !prepared {
		return rolledBack()
	}
	annotations := pinOf(state).Marks.Annotations()
	if pinOf(state).BlocksScaleDown {
		maps.Copy(annotations, scaledown.ProtectPod(pod))
	}
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	return fwk.AsStatus(outcome.Settle(ctx, func() error { return g.send(ctx, binding) }))
}

func (g *Gang) send(ctx context.Context, binding *corev1.Binding) error {
	if err := g.cycles.binds.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.cycles.binds.Release(1)
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	err := g.handle.ClientSet().CoreV1().Pods(binding.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	if alreadyBound(err, binding.Target.Name) {
		return nil // An earlier attempt got through.
	}
	return err
}

// alreadyBound reads the API server's text, which alone says to which node.
func alreadyBound(err error, node string) bool {
	return apierrors.IsConflict(err) && strings.HasSuffix(err.Error(), "is already assigned to node "+strconv.Quote(node))
}
