package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const (
	neighbourNodes, quietPods = 1000, 15
	noisyQueue, quietQueue    = "noisy", "quiet"
	sharedVolume              = "data"
)

// noise is one team's waiting work. Unless edit says otherwise, each pod asks for a whole node of the first leaf, where none is free.
type noise struct {
	name    string
	devices devices
	pods    int
	edit    func(pod *corev1.Pod, i int)
}

var noises = []noise{
	{"none", plugin, 0, nil},
	{"anti-affinity", plugin, neighbourNodes + 1, func(pod *corev1.Pod, _ int) {
		joinGang(pod, neighbourNodes+1)
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname},
		}}}
	}},
	// No count shows that this gang cannot start, so it takes a search.
	{"spread", plugin, 11, func(pod *corev1.Pod, _ int) {
		joinGang(pod, 11)
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: "spine", MaxSkew: 1, MinDomains: new(int32(11)), WhenUnsatisfiable: corev1.DoNotSchedule},
		}
	}},
	{"volume", plugin, 1000, func(pod *corev1.Pod, _ int) {
		pod.Spec.Volumes = []corev1.Volume{{Name: sharedVolume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: sharedVolume}}}}
	}},
	{"shapes", plugin, 1000, func(pod *corev1.Pod, i int) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(int64(1000+i), resource.DecimalSI)}
	}},
	{"pins", plugin, 1000, func(pod *corev1.Pod, i int) {
		pod.Spec.NodeSelector[corev1.LabelHostname] = fmt.Sprint(plugin, "-", i)
	}},
	{"none", dra, 0, nil},
	{"selectors", dra, 100, func(*corev1.Pod, int) {}},
}

func joinGang(pod *corev1.Pod, size int) {
	pod.Labels, pod.Spec.NodeSelector = map[string]string{"app": noisyQueue}, nil
	pod.Annotations[string(keys.Gang)], pod.Annotations[string(keys.GangSize)] = noisyQueue, fmt.Sprint(size)
	pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"] = resource.MustParse("1")
}

// BenchmarkNeighbours measures the scheduler's CPU time from the creation of a pod that has room until its bind, beside
// another team's waiting work. That includes whatever else the scheduler does meanwhile.
func BenchmarkNeighbours(b *testing.B) {
	for _, mode := range []devices{plugin, dra} {
		b.Run(string(mode), func(b *testing.B) {
			c := startCluster(b, neighbourNodes, []devices{mode})
			c.prepareNeighbours()
			running := c.schedule(muster)
			for i := range leafNodes {
				pod := c.neighbour(noisyQueue, mode, fmt.Sprint("running", i))
				pod.Spec.NodeSelector[corev1.LabelHostname] = fmt.Sprint(mode, "-", i)
				c.createPod(pod, "")
			}
			c.created += leafNodes
			c.awaitBinds(running)
			for _, n := range noises {
				if n.devices == mode {
					b.Run(n.name, func(b *testing.B) { report(b, c.beside(n, running)) })
				}
			}
		})
	}
}

func (c *cluster) prepareNeighbours() {
	ctx, create := c.t.Context(), metav1.CreateOptions{}
	for _, name := range []string{noisyQueue, quietQueue} {
		queue := fmt.Appendf(nil, `{"apiVersion": "muster.dev/v1alpha1", "kind": "Queue", "metadata": {"name": %q}, "spec": {"reserveAfter": "1s"}}`, name)
		check(c.t, c.client.RESTClient().Post().AbsPath("/apis/muster.dev/v1alpha1/queues").SetHeader("Content-Type", "application/json").Body(queue).Do(ctx).Error())
	}
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Ti")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	_, err := c.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: sharedVolume}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: corev1.NamespaceDefault, Name: sharedVolume},
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs.invalid", Path: "/"}},
	}}, create)
	check(c.t, err)
	_, err = c.client.CoreV1().PersistentVolumeClaims(corev1.NamespaceDefault).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: sharedVolume},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, VolumeName: sharedVolume, StorageClassName: new(""), Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, create)
	check(c.t, err)
}

func (c *cluster) neighbour(queue string, mode devices, name string) *corev1.Pod {
	pod := backlog{pods: 1, devices: mode}.pod(muster, name, 0)
	pod.Annotations[string(keys.Queue)] = queue
	return pod
}

// createPod creates its claim too, if it has one, with that selector if there is one.
func (c *cluster) createPod(pod *corev1.Pod, selector string) {
	ctx, create := c.t.Context(), metav1.CreateOptions{}
	var err error
	if len(pod.Spec.ResourceClaims) > 0 {
		own := claim(pod.Name)
		if selector != "" {
			own.Spec.Devices.Requests[0].Exactly.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}}
		}
		_, err = c.client.ResourceV1().ResourceClaims(corev1.NamespaceDefault).Create(ctx, own, create)
	}
	if err == nil {
		_, err = c.client.CoreV1().Pods(corev1.NamespaceDefault).Create(ctx, pod, create)
	}
	if err != nil {
		c.t.Error(err)
	}
}

func (c *cluster) deletePod(name string) error {
	err := c.client.CoreV1().Pods(corev1.NamespaceDefault).Delete(c.t.Context(), name, *metav1.NewDeleteOptions(0))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// inParallel calls do for each number below count.
func (c *cluster) inParallel(count int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	check(c.t, group.Wait())
}

// beside starts and ends one quiet pod after another, so that the waiting work is tried again and again.
func (c *cluster) beside(n noise, scheduler *process) figures {
	c.inParallel(n.pods, func(i int) error {
		pod := c.neighbour(noisyQueue, n.devices, fmt.Sprint(n.name, i))
		if n.devices == plugin {
			pod.Spec.NodeSelector["leaf"] = fmt.Sprint(plugin, "-l0")
			pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"] = *resource.NewQuantity(nodeGPUs, resource.DecimalSI)
		}
		n.edit(pod, i)
		c.createPod(pod, fmt.Sprintf("device.attributes['gpu.nvidia.com'].uuid == 'none-%d'", i))
		return nil
	})
	time.Sleep(quiet)
	var waited time.Duration
	costs, began, before := make([]time.Duration, quietPods), time.Now(), c.cpuOf(scheduler)
	for i := range costs {
		time.Sleep(quiet / 5)
		pod, from := c.neighbour(quietQueue, n.devices, fmt.Sprint("beside", n.name, i)), c.cpuOf(scheduler)
		c.created++
		c.createPod(pod, "")
		created := time.Now()
		waited += c.awaitBinds(scheduler).Sub(created)
		costs[i] = c.cpuOf(scheduler) - from
		check(c.t, c.deletePod(pod.Name))
	}
	load := float64(c.cpuOf(scheduler)-before) / float64(time.Since(began))
	if n.pods > 0 {
		c.awaitRefusal(fmt.Sprint(n.name, 0, "-0"))
	}
	c.inParallel(n.pods, func(i int) error { return c.deletePod(fmt.Sprint(n.name, i, "-0")) })
	slices.Sort(costs)
	return figures{
		"medianCPUMs": costs[quietPods/2].Seconds() * 1000, "worstCPUMs": costs[quietPods-1].Seconds() * 1000,
		"meanWaitMs": waited.Seconds() * 1000 / quietPods, "cores": load,
	}
}

// awaitRefusal makes sure that the noise was what it was meant to be: work that lacks room.
func (c *cluster) awaitRefusal(name string) {
	var conditions []corev1.PodCondition
	err := wait.PollUntilContextTimeout(c.t.Context(), quiet/5, hang, true, func(ctx context.Context) (bool, error) {
		pod, err := c.client.CoreV1().Pods(corev1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		conditions = pod.Status.Conditions
		return slices.ContainsFunc(conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }), err
	})
	if err != nil {
		c.t.Errorf("%s has the conditions %v: %v", name, conditions, err)
	}
}

// cpuOf is exact to 10 ms.
func (c *cluster) cpuOf(p *process) time.Duration {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	check(c.t, err)
	stat, err := proc.Stat()
	check(c.t, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
