package cluster

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// These stories run NVIDIA's own device plugin and the chart's agent on the stub library. The sandbox runs neither.

// stubGPUs differs from gpusPerNode, so that it shows when NVIDIA's plugin has taken over.
const stubGPUs = 4

// driverless is a node on which a driver can be installed.
type driverless interface {
	// installDriver mounts the stub as the GPU Operator mounts a driver, and starts NVIDIA's device plugin on it.
	installDriver(context.Context, *nvmlstub.Stub) error
}

const agentPods = "app.kubernetes.io/component=agent"

func (s *story) agentsOn(node string) (pods podList) {
	s.Helper()
	list, err := s.client.CoreV1().Pods(metav1.NamespaceSystem).List(s.Context(), metav1.ListOptions{LabelSelector: agentPods, FieldSelector: "spec.nodeName=" + node})
	s.check(err)
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

// installDrivers returns the driver of each node, once its agent has found it. The agents have been running without one.
func (s *story) installDrivers() map[string]*nvmlstub.Stub {
	s.Helper()
	drivers := map[string]*nvmlstub.Stub{}
	for name, node := range s.nodes {
		target, can := node.(driverless)
		if !can {
			s.Skip("it needs the real cluster")
		}
		if len(s.agentsOn(name).where(isReady)) > 0 {
			s.Errorf("the agent on %s is ready, though it can see no GPU", name)
		}
		machine := nvmlstub.NVSwitch(stubGPUs)
		for i := range machine.GPUs {
			machine.GPUs[i].UUID += "-" + name
		}
		drivers[name] = nvmlstub.New(s.T, machine)
		drivers[name].SetUtilization(90)
		s.check(target.installDriver(s.Context(), drivers[name]))
	}
	for name := range s.nodes {
		s.within(hang, "the agent on "+name+" is ready", func() bool { return len(s.agentsOn(name).where(isReady)) == 1 })
	}
	return drivers
}

func (s *story) createQueue(spec map[string]any) {
	s.Helper()
	connection, err := clientcmd.BuildConfigFromFlags("", s.kubeconfig)
	s.check(err)
	queue := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.Queues.GroupVersion().String(), "kind": "Queue", "metadata": map[string]any{"name": s.namespace}, "spec": spec,
	}}
	_, err = dynamic.NewForConfigOrDie(connection).Resource(v1alpha1.Queues).Create(s.Context(), queue, metav1.CreateOptions{})
	s.check(err)
}

func idleGPUsAreTakenBack(s *story) {
	name := s.nodeName(0)
	driver := s.installDrivers()[name]
	s.createQueue(map[string]any{"quota": map[string]any{"gpu": 2 * stubGPUs}, "idleAfter": "10s"})
	notebook, next := gang("notebook", 1, stubGPUs, withKey(keys.Queue, s.namespace)), gang("next", 1, stubGPUs, withKey(keys.Queue, s.namespace))
	s.createJob(notebook)
	s.awaitRunning(hang, notebook)
	s.createJob(next)
	s.throughout(30*time.Second, "the busy notebook is left alone", func() bool { return len(s.ever(notebook, isDisturbed)) == 0 })
	driver.SetUtilization(0)
	s.within(hang, "the notebook is evicted as idle", func() bool { return len(s.ever(notebook, evictedAs(reasons.IdleReclaimed))) > 0 })
	driver.SetUtilization(90)
	s.awaitRunning(hang, next)

	// This is how the GPU Operator announces a driver upgrade, and its end.
	for _, value := range []string{"paused-for-driver-upgrade", "true"} {
		patch := []byte(`{"metadata": {"labels": {"nvidia.com/gpu.deploy.device-plugin": "` + value + `"}}}`)
		_, err := s.client.CoreV1().Nodes().Patch(s.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		s.check(err)
		s.within(hang, "the agent follows the label "+value, func() bool {
			agents := s.agentsOn(name)
			return value == "true" && len(agents.where(isReady)) == 1 || value != "true" && len(agents) == 0
		})
	}
}

func gangIsRepairedAfterAnXid(s *story) {
	drivers := s.installDrivers()
	train := gang("train", 2, stubGPUs)
	s.createJob(train)
	pods := s.awaitRunning(hang, train)
	struck, spared := pods[0], pods[1]
	faulty := struck.Spec.NodeName
	const fallenOffTheBus = 79
	drivers[faulty].Xid(2, fallenOffTheBus)

	s.within(hang, "the pod on that GPU is evicted", func() bool { return s.ever(train, evictedAs(reasons.GPUFailed)).has(struck) })
	s.awaitWholeWithout(faulty, hang, train)
	if s.ever(train, isDisturbed).has(spared) {
		s.Errorf("%s was evicted too", spared.Name)
	}
	s.within(hang, "NVIDIA's plugin withdraws the GPU", func() bool {
		offered := s.node(faulty).Status.Allocatable[gpuResource]
		return offered.Value() == stubGPUs-1
	})
}
