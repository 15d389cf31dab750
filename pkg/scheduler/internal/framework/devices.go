package framework

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
)

const (
	// writesKey marks the cycle of a pod that upstream's plugin has seen.
	writesKey fwk.StateKey = config.DevicesPlugin + "/writes"
	// allocationPoll is how often a pod looks whether the claim that it shares has been written.
	allocationPoll = 10 * time.Millisecond
	// writePatience frees the place of a pod that waits on a device's binding conditions, which may take minutes.
	writePatience = time.Second
)

// Devices is kube-scheduler's DynamicResources, shown only the devices that the engine chose.
// Upstream allocates and writes the claims. The planner's questions pass it by, since the engine keeps the books.
type Devices struct {
	arguments.Plugin
	upstream *dynamicresources.DynamicResources
	manager  *viewManager
	cycles   *cycles
}

var (
	_ fwk.PreFilterPlugin   = &Devices{}
	_ fwk.FilterPlugin      = &Devices{}
	_ fwk.PostFilterPlugin  = &Devices{}
	_ fwk.ReservePlugin     = &Devices{}
	_ fwk.PreBindPlugin     = &Devices{}
	_ fwk.EnqueueExtensions = &Devices{}
)

// writes is what a pod's PreBind has to do.
type writes struct {
	placement *placement
	grant     *dra.Grant
	// joined are the claims that had their devices before this pod's cycle.
	joined []dra.ClaimID
}

func (w *writes) Clone() fwk.StateData { return w }

func writesOf(state fwk.CycleState) *writes {
	data, _ := state.Read(writesKey)
	w, _ := data.(*writes)
	return w
}

func newDevices(ctx context.Context, policy arguments.Plugin, handle fwk.Handle, c *cycles, bindingTimeout time.Duration) (fwk.Plugin, error) {
	var args schedulerconfig.DynamicResourcesArgs
	if rules.DeviceFeatures().DeviceBindingAndStatus {
		args.BindingTimeout = &metav1.Duration{Duration: bindingTimeout}
	}
	d := &Devices{Plugin: policy, manager: &viewManager{SharedDRAManager: handle.SharedDRAManager()}, cycles: c}
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	// Its gate needs GenericWorkload, which must stay off. Where the cluster lacks it, no PodGroup has a claim.
	features.EnableDRAWorkloadResourceClaims = true
	plugin, err := dynamicresources.New(ctx, &args, viewHandle{settlingHandle{groupClaimsHandle{handle}}, d.manager}, features)
	if err != nil {
		return nil, err
	}
	var known bool
	d.upstream, known = plugin.(*dynamicresources.DynamicResources)
	if !known {
		return nil, errors.New("kube-scheduler's DynamicResources is of an unknown type")
	}
	return d, nil
}

// EventsToRegister has kube-scheduler pass on every change, once its own caches have it.
func (*Devices) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return rules.DeviceEvents(), nil
}

// PreFilter is where upstream reads the devices, once for the cycle.
func (d *Devices) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	binding := d.cycles.placement.current(pod.UID)
	if rules.IsTrial(state) || binding == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	w := &writes{placement: d.cycles.placement, grant: binding.Devices}
	for _, a := range w.grant.All() {
		if claim, err := d.manager.ResourceClaims().Get(a.Claim.Namespace, a.Claim.Name); err == nil && claim.Status.Allocation != nil {
			w.joined = append(w.joined, a.Claim)
		}
	}
	state.Write(writesKey, w)
	d.manager.view = noDevices
	if w.grant != nil && w.grant.View != nil {
		d.manager.view = w.grant.View
	}
	return d.upstream.PreFilter(ctx, state, pod, nodes)
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (*Devices) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter allocates.
func (d *Devices) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	return d.upstream.Filter(ctx, state, pod, node)
}

// PostFilter clears away a claim that an earlier attempt left unusable.
func (d *Devices) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	if writesOf(state) == nil {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	return d.upstream.PostFilter(ctx, state, pod, statuses)
}

// Reserve marks the allocations as pending. Nothing is written until every member is reserved.
func (d *Devices) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if writesOf(state) == nil {
		return nil
	}
	return d.upstream.Reserve(ctx, state, pod, node)
}

// Unreserve does nothing for a cycle that upstream has not seen.
func (d *Devices) Unreserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	d.upstream.Unreserve(ctx, state, pod, node)
}

// PreBindPreFlight implements fwk.PreBindPlugin.
func (*Devices) PreBindPreFlight(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	result := &fwk.PreBindPreFlightResult{AllowParallel: true}
	if writesOf(state).grant == nil {
		return result, fwk.NewStatus(fwk.Skip)
	}
	return result, nil
}

// PreBind writes the claims. Pods that join a claim wait for it to be written, and then take turns, or they would conflict.
func (d *Devices) PreBind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	w := writesOf(state)
	if w.grant == nil {
		return nil
	}
	for _, id := range w.joined {
		if status := d.awaitAllocation(ctx, id); status != nil {
			return status
		}
	}
	if len(w.joined) > 0 {
		key := w.joined[0].Namespace + "/" + w.joined[0].Name
		d.cycles.joining.LockKey(key)
		defer func() { _ = d.cycles.joining.UnlockKey(key) }() // It never fails.
	}
	if err := d.cycles.binds.Acquire(ctx, 1); err != nil {
		return fwk.AsStatus(err)
	}
	free := sync.OnceFunc(func() { d.cycles.binds.Release(1) })
	defer time.AfterFunc(writePatience, free).Stop()
	defer free()
	if w.placement.failed.Load() {
		return rolledBack()
	}
	status := d.upstream.PreBind(ctx, state, pod, node)
	if status.IsSuccess() {
		w.placement.prepared()
	}
	return status
}

func (d *Devices) awaitAllocation(ctx context.Context, id dra.ClaimID) *fwk.Status {
	claims := d.manager.SharedDRAManager.ResourceClaims()
	claim, err := claims.Get(id.Namespace, id.Name)
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, allocationPoll, true, func(context.Context) (bool, error) { return claims.GetPendingAllocation(claim.UID) == nil, nil })
	}
	if err == nil {
		claim, err = claims.Get(id.Namespace, id.Name)
	}
	if err == nil && claim.Status.Allocation == nil {
		return rolledBack()
	}
	return fwk.AsStatus(err)
}
