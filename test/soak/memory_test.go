package soak

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

var memoryPods = flag.Int("pods", 0, "measure the heap of one leader while it schedules this many pods")

const (
	samples = 10
	// submitters keep more pods at hand than the fleet has room for, so that some wait and some are evicted.
	submitters = 12
	// Half of the gangs are of bulkPods, and go to nodes that always have room for them and run no kubelet. Such a pod costs
	// the control plane three writes, and one that waits, runs and is evicted three times as many.
	bulkPods, bulkNodes, bulkProduct = 64, 2 * submitters, "Bulk"
	// mostGrowth is in bytes a pod. It is less than a map takes to remember a UID.
	mostGrowth = 50
	// eventsKeptFor outlasts client-go's memory of the events that it has sent, which is from 6 to 12 minutes.
	eventsKeptFor = 13 * time.Minute
)

// TestMemory compares the heap after the first few gangs with that at rest after the last.
func TestMemory(t *testing.T) {
	if *memoryPods == 0 {
		t.Skip("it measures, and needs -pods")
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	r := newRig(t, random)
	_, err := r.client.ResourceV1().ResourceClaimTemplates(namespace).Create(r.ctx, wholeNode, metav1.CreateOptions{})
	r.check(err)
	r.addBulkNodes()
	heap, seen := r.profiledScheduler(), r.follow()
	began, gangs := time.Now(), 0
	// reach lets every gang leave before it takes the sample.
	reach := func(pods int) (bytes int) {
		group, ctx := errgroup.WithContext(r.ctx)
		group.SetLimit(submitters)
		for ctx.Err() == nil && int(seen.bound.Load()) < pods {
			gangs++
			b := newBatch(fmt.Sprint("g", gangs), random)
			group.Go(func() error { return b.run(ctx, r, seen) })
		}
		err := group.Wait()
		r.check(context.Cause(r.ctx))
		r.check(err)
		bytes = heap()
		t.Logf("%7d pods, %6d gangs, %7s: heap %.1f MiB", seen.bound.Load(), gangs, time.Since(began).Round(time.Second), float64(bytes)/(1<<20))
		return bytes
	}
	first := reach(1)
	for sample := 1; sample <= samples; sample++ {
		reach(*memoryPods * sample / samples)
	}
	var growth float64
	for rest := time.Duration(0); rest == 0 || growth > mostGrowth && rest < eventsKeptFor; rest += time.Minute {
		r.sleep(time.Minute)
		growth = float64(reach(0)-first) / float64(seen.bound.Load())
	}
	t.Logf("at rest, the heap has grown by %.1f bytes a pod", growth)
	if growth > mostGrowth {
		t.Errorf("that is more than %d; %s has the last profile", mostGrowth, r.logPath("heap"))
	}
}

func (r *rig) addBulkNodes() {
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110"), gpu: *resource.NewQuantity(bulkPods, resource.DecimalSI)}
	for i := range bulkNodes {
		_, err := r.client.CoreV1().Nodes().Create(r.ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint("bulk", i), Labels: map[string]string{productLabel: bulkProduct}, Annotations: map[string]string{"sandbox.muster.dev/kubelet": "off"},
			},
			Status: corev1.NodeStatus{Capacity: room, Allocatable: room},
		}, metav1.CreateOptions{})
		r.check(err)
	}
}

var liveHeap = regexp.MustCompile(`# HeapAlloc = (\d+)`)

// profiledScheduler starts a leader, and returns a function that gives its heap after a collection, in bytes.
func (r *rig) profiledScheduler() (heap func() int) {
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.check(err)
	r.check(listener.Close())
	host, port, err := net.SplitHostPort(listener.Addr().String())
	r.check(err)
	certificates := r.t.TempDir()
	cmd, err := r.launch("muster-scheduler", r.schedulerPath(), append([]string{
		"--kubeconfig", r.kubeconfig(r.connection.Host, r.connection.CAData), "--bind-address", host, "--secure-port", port,
		"--cert-dir", certificates, "--authorization-always-allow-paths=/debug/pprof/heap",
	}, longLease...)...)
	r.check(err)
	r.group.Go(func() { r.fail(fmt.Errorf("the scheduler stopped: %w", cmd.Wait())) })
	return func() int {
		client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(certificates, "kube-scheduler.crt")}})
		r.check(err)
		var profile []byte
		for range 2 { // What pools hold outlasts one collection.
			response, err := client.Get("https://" + listener.Addr().String() + "/debug/pprof/heap?gc=1&debug=1")
			r.check(err)
			profile, err = io.ReadAll(response.Body)
			r.check(err)
			r.check(response.Body.Close())
		}
		r.check(os.WriteFile(r.logPath("heap"), profile, 0o600))
		found := liveHeap.FindSubmatch(profile)
		if found == nil {
			r.t.Fatalf("no heap in %.200q", profile)
		}
		size, err := strconv.Atoi(string(found[1]))
		r.check(err)
		return size
	}
}

// batch is a gang that is cleared away as soon as it can be. Most are bare pods that are deleted once they are bound,
// which costs the control plane least. Some succeed, as a Job's pods or with claims.
type batch struct {
	name string
	pods int
	pod  *corev1.Pod
	job  bool
}

func newBatch(name string, random *rand.Rand) batch {
	b := batch{name: name, pods: pick(random, 1, 1, 2, 3), pod: barePod("", gpusToANode), job: random.IntN(4) == 0}
	b.pod.Labels[bareLabel], b.pod.Annotations = name, map[string]string{string(keys.Queue): pick(random, "vision", "speech", "product", "batch")}
	b.pod.Spec.NodeSelector = map[string]string{productLabel: pluginProduct}
	if random.IntN(2) == 0 {
		b.pods, b.job, b.pod.Spec = bulkPods, false, barePod("", 1).Spec
		b.pod.Annotations[string(keys.Queue)], b.pod.Spec.NodeSelector = keys.DefaultQueue, map[string]string{productLabel: bulkProduct}
		b.pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} // They never become ready.
	} else if b.pods == 1 && random.IntN(2) == 0 {
		b.pod.Spec.NodeSelector = nil
		useWholeNodeClaim(b.pod)
	}
	if b.job {
		b.pod.Annotations[runFor] = "0s"
	}
	if b.pods > 1 {
		b.pod.Annotations[string(keys.Gang)], b.pod.Annotations[string(keys.GangSize)] = name, strconv.Itoa(b.pods)
	}
	return b
}

// progress is what a watch has shown of the batches.
type progress struct {
	pods corelisters.PodLister
	// depleted has the names of those that have lost a pod.
	depleted sync.Map
	bound    atomic.Int64
}

func (r *rig) follow() *progress {
	factory := informers.NewSharedInformerFactory(r.client, 0)
	p := &progress{pods: factory.Core().V1().Pods().Lister()}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if last, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = last.Obj
		}
		if pod, ok := object.(*corev1.Pod); ok {
			p.depleted.Store(pod.Labels[bareLabel], true)
			if pod.Spec.NodeName != "" {
				p.bound.Add(1)
			}
		}
	}})
	r.check(err)
	factory.Start(r.ctx.Done())
	return p
}

func (b batch) run(ctx context.Context, r *rig, p *progress) error {
	ctx, cancel := context.WithTimeout(ctx, hang)
	defer cancel()
	jobs, own := r.client.BatchV1().Jobs(namespace), labels.Set{bareLabel: b.name}
	if b.job {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: b.name}, Spec: batchv1.JobSpec{
			Completions: new(int32(b.pods)), Parallelism: new(int32(b.pods)), Template: corev1.PodTemplateSpec{ObjectMeta: b.pod.ObjectMeta, Spec: b.pod.Spec},
		}}
		if _, err := jobs.Create(ctx, job, metav1.CreateOptions{}); err != nil {
			return err
		}
	} else {
		for i := range b.pods {
			b.pod.Name = fmt.Sprint(b.name, "-", i)
			r.create(b.pod)
		}
	}
	if !r.await(ctx, func() bool {
		pods, _ := p.pods.List(own.AsSelector()) // It reads from memory.
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == "" || b.job && pod.Status.Phase != corev1.PodSucceeded
		})
		_, evicted := p.depleted.Load(b.name)
		return evicted || len(pods) >= b.pods
	}) {
		return fmt.Errorf("gang %s did not start: %w", b.name, ctx.Err())
	}
	if b.job {
		return jobs.Delete(ctx, b.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}
	return r.client.CoreV1().Pods(namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: own.String()})
}
