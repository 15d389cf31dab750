package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/test/nvmlstub"
)

const (
	chartFolder = "../deploy/helm/muster"
	// chartImages names images that nothing pulls.
	chartImages = "--set=image.repository=example.com/ml"
)

// installer prepares helm or kubectl, with no settings of the user's and no cluster but the one given, if any.
func installer(t testing.TB, kubeconfig, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	home := t.TempDir()
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + kubeconfig}
	return cmd
}

// mustPrint returns the standard output of a command that must succeed.
func mustPrint(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// chartRelease is the chart in a namespace of its own. The sandbox runs no container, so the test plays that part of the kubelet.
type chartRelease struct {
	*cluster
	home string
}

func (r chartRelease) helm(args ...string) string {
	r.t.Helper()
	return mustPrint(r.t, installer(r.t, r.admin, "helm", append(args, "--namespace", r.home)...))
}

// uninstall runs helm uninstall, and gives the pod of its hook to runHook, which returns the phase in which that ends.
func (r chartRelease) uninstall(runHook func(*corev1.Pod) corev1.PodPhase) error {
	r.t.Helper()
	helm := installer(r.t, r.admin, "helm", "uninstall", "muster", "--namespace", r.home)
	var output strings.Builder
	helm.Stdout, helm.Stderr = &output, &output
	check(r.t, helm.Start())
	defer func() { _ = helm.Process.Kill() }() // It has ended, unless the test has failed.
	pods := r.client.CoreV1().Pods(r.home)
	var pod corev1.Pod
	eventually(r.t, "the hook's pod runs", func() bool {
		list, err := pods.List(r.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=remove-taints", FieldSelector: "status.phase=Running"})
		check(r.t, err)
		if len(list.Items) > 0 {
			pod = list.Items[0]
		}
		return len(list.Items) > 0
	})
	phase := runHook(&pod)
	if phase == corev1.PodFailed { // As if it were the last attempt.
		_, err := r.client.BatchV1().Jobs(r.home).Patch(r.t.Context(), "muster-remove-taints", types.MergePatchType, []byte(`{"spec":{"backoffLimit":0}}`), metav1.PatchOptions{})
		check(r.t, err)
	}
	_, err := pods.Patch(r.t.Context(), pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase), metav1.PatchOptions{}, "status")
	check(r.t, err)
	if err := helm.Wait(); err != nil {
		return fmt.Errorf("helm uninstall: %w\n%s", err, &output)
	}
	return nil
}

// replicas waits until the scheduler's Deployment has rolled out, and returns its pods.
func (r chartRelease) replicas() (pods []corev1.Pod) {
	r.t.Helper()
	eventually(r.t, "the scheduler has two pods, both new", func() bool {
		d, err := r.client.AppsV1().Deployments(r.home).Get(r.t.Context(), "muster-scheduler", metav1.GetOptions{})
		check(r.t, err)
		list, err := r.client.CoreV1().Pods(r.home).List(r.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=muster,app.kubernetes.io/component=scheduler"})
		check(r.t, err)
		pods = list.Items
		s := d.Status
		return s.ObservedGeneration == d.Generation && s.Replicas == 2 && s.UpdatedReplicas == 2 && s.ReadyReplicas == 2 && len(pods) == 2
	})
	return pods
}

func (r chartRelease) kubeconfigFor(pod *corev1.Pod) string {
	r.t.Helper()
	return r.kubeconfigOf(r.t, r.home, pod.Spec.ServiceAccountName, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name})
}

// arguments returns a container's, with each path under a mount moved to the folder that stands for its volume.
func (r chartRelease) arguments(pod *corev1.Pod, folderOf func(corev1.Volume) string) []string {
	container := pod.Spec.Containers[0]
	args := slices.Clone(container.Args)
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for i := range args {
			if flag, rest, found := strings.Cut(container.Args[i], "="+mount.MountPath); found {
				args[i] = flag + "=" + folderOf(volume) + rest
			}
		}
	}
	return args
}

// passProbes waits until each probe of the pod gets its answer from that address, with no credentials, as a kubelet asks.
func (r chartRelease) passProbes(pod *corev1.Pod, address string) {
	r.t.Helper()
	container := pod.Spec.Containers[0]
	// A kubelet does not check the certificate either.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		if probe == nil {
			continue
		}
		if port := probe.HTTPGet.Port.String(); port != container.Ports[0].Name {
			r.t.Errorf("%s has a probe of the port %s, and the ports %v", pod.Name, port, container.Ports)
		}
		url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + address + probe.HTTPGet.Path
		eventually(r.t, url+" answers", func() bool {
			response, err := client.Get(url)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
}

// runScheduler adds only what a pod has by itself: the way to the API server, and a port of its own.
func (r chartRelease) runScheduler(pod *corev1.Pod) *scheduler {
	r.t.Helper()
	args := r.arguments(pod, func(volume corev1.Volume) string {
		config, err := r.client.CoreV1().ConfigMaps(r.home).Get(r.t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		check(r.t, err)
		return filepath.Dir(file(r.t, "config.yaml", config.Data["config.yaml"]))
	})
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(r.t, err)
	kubeconfig := r.kubeconfigFor(pod)
	check(r.t, free.Close())
	s := r.startScheduler(append(args, "--kubeconfig", kubeconfig, "--authentication-kubeconfig", kubeconfig, "--authorization-kubeconfig", kubeconfig,
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", free.Addr().(*net.TCPAddr).Port))...)
	r.passProbes(pod, free.Addr().String())
	return s
}

// terminate stops a scheduler as a kubelet does.
func (r chartRelease) terminate(s *scheduler) {
	r.t.Helper()
	check(r.t, s.Process.Signal(syscall.SIGTERM))
	check(r.t, s.Wait())
}

func (r chartRelease) leaseHolder() string {
	lease, err := r.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(r.t.Context(), "muster-scheduler", metav1.GetOptions{})
	if err != nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// runAgent makes the pod that the DaemonSet's controller would, and runs it with fastTiming on a machine that the test plays.
func (r chartRelease) runAgent(name string, flags ...string) *agent {
	r.t.Helper()
	ctx := r.t.Context()
	set, err := r.client.AppsV1().DaemonSets(r.home).Get(ctx, "muster-agent", metav1.GetOptions{})
	check(r.t, err)
	node, err := r.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	check(r.t, err)
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	if selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !selected {
		r.t.Fatalf("the DaemonSet does not select %s: %v", name, err)
	}
	pod.GenerateName, pod.Spec.NodeName = "muster-agent-", name
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: set.Name, UID: set.UID}}
	pod, err = r.client.CoreV1().Pods(r.home).Create(ctx, pod, metav1.CreateOptions{})
	check(r.t, err)

	a := &agent{t: r.t, plane: r.controlPlane, node: name, driver: nvmlstub.New(r.t, machineOf(name)), kubelet: r.startKubelet(r.t, name), logFile: file(r.t, "log", "")}
	check(r.t, os.MkdirAll(filepath.Join(a.driver.Sysfs, "fs"), 0o700))
	check(r.t, os.Symlink(a.kubelet.cgroups, filepath.Join(a.driver.Sysfs, "fs/cgroup")))
	host := map[string]string{"/": r.t.TempDir(), "/sys": a.driver.Sysfs, "/var/lib/kubelet/pod-resources": filepath.Dir(a.kubelet.socket)}
	args := r.arguments(pod, func(volume corev1.Volume) string { return host[volume.HostPath.Path] })
	container := pod.Spec.Containers[0]
	if serves := fmt.Sprint("--metrics-address=:", container.Ports[0].ContainerPort); !slices.Contains(args, serves) {
		r.t.Errorf("%v lacks %s", args, serves)
	}
	a.Cmd = agentCommand(r.t, a.driver, slices.Concat(args, fastTiming, flags, []string{"--kubeconfig", r.kubeconfigFor(pod), "--metrics-address=127.0.0.1:0"})...)
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			variable.Value = name
		}
		a.Env = append(a.Env, variable.Name+"="+variable.Value)
	}
	log, err := os.Create(a.logFile)
	check(r.t, err)
	defer log.Close()
	a.Stderr = log
	check(r.t, a.Start())
	r.t.Cleanup(a.kill)
	// An agent that is given another library has none, and so is alive and never ready.
	if slices.Contains(flags, "--nvml-library") {
		pod.Spec.Containers[0].ReadinessProbe = nil
	}
	r.passProbes(pod, a.address())
	return a
}

// expectDiagnosis waits until muster doctor finds just that, by check and reason, and checks its exit status.
func expectDiagnosis(t testing.TB, kubeconfig string, status int, want ...string) {
	t.Helper()
	var got []string
	defer func() {
		if t.Failed() {
			full, _ := exec.Command(binary(t, "muster"), "doctor", "--kubeconfig", kubeconfig).CombinedOutput()
			t.Logf("muster doctor found %v, and now says:\n%s", got, full)
		}
	}()
	eventually(t, fmt.Sprintf("muster doctor finds %v and exits with %d", want, status), func() bool {
		cmd := exec.Command(binary(t, "muster"), "doctor", "--kubeconfig", kubeconfig, "-o", "name")
		output, _ := cmd.Output()
		got = slices.Compact(strings.Fields(string(output)))
		return slices.Equal(got, want) && cmd.ProcessState.ExitCode() == status
	})
}
