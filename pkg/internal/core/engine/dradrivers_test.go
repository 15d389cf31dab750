package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

var (
	allFeatures = dra.Features{ExtendedResources: true, Features: structured.Features{
		AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true,
	}}
	selectors = cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})
)

// draDrivers is the part of a world that plays the DRA drivers, the allocating plugin and the claim controller.
type draDrivers struct {
	classes classList
	slices  map[string]*resourceapi.ResourceSlice
	claims  map[string]*resourceapi.ResourceClaim
	// slowController leaves the claims of pods that are gone allocated, until sweep.
	slowController bool
}

type classList []*resourceapi.DeviceClass

func (l classList) List() ([]*resourceapi.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourceapi.DeviceClass, error) {
	return l[slices.IndexFunc(l, func(c *resourceapi.DeviceClass) bool { return c.Name == name })], nil
}

// machines adds nodes with their slices and GPUNodes. Labels come in pairs.
func (w *world) machines(model hardware.Model, mode hardware.Mode, names ...string) *world {
	for _, name := range names {
		w.machine(hardware.Machine{Node: name, Model: model, Mode: mode}, true)
	}
	return w
}

func (w *world) machine(m hardware.Machine, reported bool, labels ...string) {
	if w.classes == nil {
		w.addClass(hardware.Classes()...)
	}
	w.node(m.Node, 0, labels...)
	node := w.nodes[types.NodeName(m.Node)]
	maps.Copy(node.Labels, m.Labels())
	maps.Copy(node.Allocatable, capacity.FromList(m.Resources()))
	w.publish(m.Slices()...)
	if reported {
		w.set(event.GPUNodeSet{Name: node.Name, Report: dra.ReadReport(&m.GPUNode().Status), Heartbeat: w.now})
	}
}

func (w *world) addClass(classes ...*resourceapi.DeviceClass) {
	for _, class := range classes {
		w.classes = append(w.classes, class)
		w.set(event.ClassSet{Name: class.Name, Class: class})
	}
}

func (w *world) publish(all ...*resourceapi.ResourceSlice) {
	for _, slice := range all {
		w.slices[slice.Name] = slice
		w.set(event.SliceSet{Name: slice.Name, Slice: slice})
	}
}

func parse[T resourceapi.ResourceSlice | resourceapi.DeviceClass | resourceapi.DeviceClaim](w *world, text string) *T {
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		w.t.Fatalf("%v", err)
	}
	return &object
}

// claimAnnotation carries the devices of a pod's claim in YAML, from which the world makes the claim.
const claimAnnotation = "claim"

// claiming gives each pod a claim of its own name. The requests are entries of `exactly` in YAML.
func (j jobSpec) claiming(requests ...string) jobSpec { return j.devices(exactly(requests...)) }

func exactly(requests ...string) string {
	for i, request := range requests {
		if !strings.Contains(request, "deviceClassName") {
			request = "deviceClassName: gpu.nvidia.com, " + request
		}
		requests[i] = fmt.Sprintf("{name: r%d, exactly: {%s}}", i, request)
	}
	return "requests: [" + strings.Join(requests, ", ") + "]"
}

func (j jobSpec) devices(spec string) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.Annotations[claimAnnotation] = spec
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &p.Name}}
	})
}

// sharing has all the pods name one claim.
func (j jobSpec) sharing(claim string) jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Spec.ResourceClaims[0].ResourceClaimName = &claim })
}

func where(expression string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}]", strings.NewReplacer("$", "device.attributes['gpu.nvidia.com'].", "#", "device.capacity['gpu.nvidia.com'].").Replace(expression))
}

func slice(profile string) string {
	return "deviceClassName: mig.nvidia.com, " + where("$profile == '"+profile+"'")
}

func memory(amount string) string { return "capacity: {requests: {memory: " + amount + "}}" }

func (w *world) makeClaim(pod *corev1.Pod) {
	if spec, found := pod.Annotations[claimAnnotation]; found && w.claims[*pod.Spec.ResourceClaims[0].ResourceClaimName] == nil {
		w.store(w.newClaim(*pod.Spec.ResourceClaims[0].ResourceClaimName, spec))
	}
}

// newClaim fills in the API server's defaults.
func (w *world) newClaim(name, spec string) *resourceapi.ResourceClaim {
	w.uids++
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(strconv.Itoa(w.uids))}}
	claim.Spec.Devices = *parse[resourceapi.DeviceClaim](w, "{"+spec+"}")
	complete := func(mode *resourceapi.DeviceAllocationMode, count *int64) {
		if *mode == "" {
			*mode, *count = resourceapi.DeviceAllocationModeExactCount, cmp.Or(*count, 1)
		}
	}
	for _, r := range claim.Spec.Devices.Requests {
		if r.Exactly != nil {
			complete(&r.Exactly.AllocationMode, &r.Exactly.Count)
		}
		for i := range r.FirstAvailable {
			complete(&r.FirstAvailable[i].AllocationMode, &r.FirstAvailable[i].Count)
		}
	}
	return claim
}

func (w *world) store(claim *resourceapi.ResourceClaim) {
	w.uids++
	claim.ResourceVersion, w.claims[claim.Name] = strconv.Itoa(w.uids), claim
	w.events = append(w.events, event.ClaimSet{Name: nameOf(claim), Claim: claim})
}

func nameOf(claim *resourceapi.ResourceClaim) types.NamespacedName {
	return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
}

// writeClaims does what Devices does, and reports false if that would fail.
func (w *world) writeClaims(b action.Binding, pod *corev1.Pod) bool {
	var claims, open []*resourceapi.ResourceClaim
	for _, entry := range pod.Spec.ResourceClaims {
		if claim := w.claims[*entry.ResourceClaimName]; claim != nil {
			claims = append(claims, claim.DeepCopy())
		}
	}
	if b.Devices.Extended() {
		claim := w.newClaim(pod.Name, exactly(fmt.Sprint("count: ", b.Pod.Requests[wholeGPU])))
		claim.Annotations = map[string]string{resourceapi.ExtendedResourceClaimAnnotation: "true"}
		claim.OwnerReferences = []metav1.OwnerReference{{UID: pod.UID, Controller: new(true)}}
		if old := w.claims[pod.Name]; old != nil { // Upstream deletes that of an earlier attempt, and fails.
			w.deleteClaim(old)
			return false
		}
		claims = append(claims, claim)
	}
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			open = append(open, claim)
		} else if node := dra.ReadAllocation(dra.ClaimID{}, claim.Status.Allocation).Node; node != dra.Remote && node != b.Node {
			return false
		}
	}
	if len(open) > 0 {
		view := cmp.Or(b.Devices.View, dra.NewView())
		allocator, _ := structured.NewAllocator(context.Background(), w.options.Features.Features, view.State, w.classes, view.Slices, selectors)
		results, err := allocator.Allocate(context.Background(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: string(b.Node)}}, open)
		if err != nil || results == nil {
			return false
		}
		for i, claim := range open {
			claim.Finalizers, claim.Status.Allocation = []string{resourceapi.Finalizer}, &results[i]
		}
	}
	for _, claim := range claims {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{Resource: "pods", UID: pod.UID})
		w.store(claim)
	}
	w.checkDevices()
	return true
}

func (w *world) deleteClaim(claim *resourceapi.ResourceClaim) {
	delete(w.claims, claim.Name)
	w.events = append(w.events, event.ClaimSet{Name: nameOf(claim)})
}

func (w *world) deallocate(claim *resourceapi.ResourceClaim) {
	if current := w.claims[claim.Name]; current != nil && current.ResourceVersion == claim.ResourceVersion {
		claim = claim.DeepCopy()
		claim.Status = resourceapi.ResourceClaimStatus{}
		w.store(claim)
	}
}

// sweep takes the pods that have ended out of the claims, and deallocates those that are left with none.
func (w *world) sweep() {
	for _, name := range slices.Sorted(maps.Keys(w.claims)) {
		claim := w.claims[name].DeepCopy()
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(r resourceapi.ResourceClaimConsumerReference) bool {
			return r.Resource == "pods" && !slices.ContainsFunc(slices.Collect(maps.Values(w.pods)), func(p *corev1.Pod) bool {
				return p.UID == r.UID && p.Status.Phase != corev1.PodSucceeded
			})
		})
		switch left := len(claim.Status.ReservedFor); {
		case left == len(w.claims[name].Status.ReservedFor):
		case left > 0:
			w.store(claim)
		case len(claim.OwnerReferences) > 0:
			w.deleteClaim(claim)
		default:
			w.deallocate(claim)
		}
	}
}

// checkDevices adds the claims up, and fails if any device, capacity or counter is oversold.
func (w *world) checkDevices() {
	left, devices := map[string]int64{}, map[string]resourceapi.Device{}
	for _, slice := range w.slices {
		pool := slice.Spec.Driver + "/" + slice.Spec.Pool.Name + "/"
		for _, set := range slice.Spec.SharedCounters {
			for name, counter := range set.Counters {
				left[pool+set.Name+" "+name] = counter.Value.Value()
			}
		}
		for _, d := range slice.Spec.Devices {
			devices[pool+d.Name], left[pool+d.Name] = d, 1
			for name, c := range d.Capacity {
				left[pool+d.Name+" "+string(name)] = c.Value.Value()
			}
		}
	}
	take := func(what string, amount int64) {
		left[what] -= amount
		if left[what] < 0 {
			w.t.Fatalf("%s is booked twice", what)
		}
	}
	for _, claim := range w.claims {
		for _, r := range results(claim) {
			pool := r.Driver + "/" + r.Pool + "/"
			if r.AdminAccess != nil {
				continue
			}
			if r.ShareID == nil {
				take(pool+r.Device, 1)
			}
			for name, amount := range r.ConsumedCapacity {
				take(pool+r.Device+" "+string(name), amount.Value())
			}
			for _, consumed := range devices[pool+r.Device].ConsumesCounters {
				for name, counter := range consumed.Counters {
					take(pool+consumed.CounterSet+" "+name, counter.Value.Value())
				}
			}
		}
	}
}

func results(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim == nil || claim.Status.Allocation == nil {
		return nil
	}
	return claim.Status.Allocation.Devices.Results
}

// expectDevices takes a claim's devices as "pool/device pool/device", less the prefix gpu-.
func (w *world) expectDevices(claim, devices string) {
	w.t.Helper()
	var got []string
	for _, r := range results(w.claims[claim]) {
		got = append(got, r.Pool+"/"+strings.TrimPrefix(r.Device, "gpu-"))
	}
	slices.Sort(got)
	if strings.Join(got, " ") != devices {
		gang, _, _ := strings.Cut(claim, "-")
		w.t.Fatalf("%s has %q, want %q (last refusal: %q)", claim, got, devices, w.why[gang].Message)
	}
}

// take has one-GPU pods claim those GPUs of a node.
func (w *world) take(node string, model hardware.Model, gpus ...int) {
	for _, index := range gpus {
		uuid := hardware.Machine{Node: node, Model: model}.GPUNode().Status.GPUs[index].UUID
		w.submit(job(fmt.Sprint("on", node, "gpu", index), 1, 0).claiming(where("$uuid == '" + uuid + "'")))
	}
}
