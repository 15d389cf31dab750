package driver

import (
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// deviceChanged takes in a class, slice or claim.
func (n *news) deviceChanged(old, object any) {
	deleted := object == nil
	if deleted {
		object = old
	}
	if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	switch object := object.(type) {
	case *resourceapi.DeviceClass:
		n.events = append(n.events, event.ClassSet{Name: object.Name, Class: unless(deleted, object)})
	case *resourceapi.ResourceSlice:
		n.events = append(n.events, event.SliceSet{Name: object.Name, Slice: unless(deleted, object)})
	case *resourceapi.ResourceClaim:
		n.claims[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = struct{}{}
	}
}

func unless[T any](deleted bool, object *T) *T {
	if deleted {
		return nil
	}
	return object
}

// replayDevices posts all that exists, under the inbox's lock, as a feed does.
func (d *driver) replayDevices() {
	d.inbox.post(func(n *news) {
		// These list from memory, and cannot fail.
		classes, _ := d.devices.DeviceClasses().List()
		for _, class := range classes {
			n.deviceChanged(nil, class)
		}
		slices, _ := d.devices.ResourceSlices().ListWithDeviceTaintRules()
		for _, slice := range slices {
			n.deviceChanged(nil, slice)
		}
		claims, _ := d.devices.ResourceClaims().List()
		for _, claim := range claims {
			n.deviceChanged(nil, claim)
		}
	})
}

// claimEvent says how a claim stands in kube-scheduler's cache, which has our own writes before any watch does.
func (d *driver) claimEvent(name types.NamespacedName) event.Event {
	claim, err := d.devices.ResourceClaims().Get(name.Namespace, name.Name)
	return event.ClaimSet{Name: name, Claim: unless(err != nil, claim)}
}

// gpuNode is all that is kept of a GPUNode.
type gpuNode struct {
	metav1.ObjectMeta
	news event.GPUNodeSet
}

var gpuNodes = reading[*gpuNode]{
	set: func(n *gpuNode) []event.Event { return []event.Event{n.news} },
	gone: func(n *gpuNode) []event.Event {
		return []event.Event{event.GPUNodeSet{Name: types.NodeName(n.Name)}}
	},
}

func toGPUNode(object any) (any, error) {
	raw, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	n := &gpuNode{ObjectMeta: metav1.ObjectMeta{Name: raw.GetName(), UID: raw.GetUID(), ResourceVersion: raw.GetResourceVersion()}}
	n.news = translation.GPUNode(raw)
	if fault := n.news.Report.Fault; fault != nil {
		klog.InfoS("A GPUNode makes no sense, so its links are ignored", "name", n.Name, "cause", fault)
	}
	return n, nil
}
