package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
)

// parents maps each live process to its parent. A zombie is dead: in a container, nothing may be there to reap it.
func parents(t *testing.T) map[string]string {
	t.Helper()
	table, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=").Output()
	check(t, err)
	live := map[string]string{}
	for line := range strings.Lines(string(table)) {
		if cells := strings.Fields(line); len(cells) == 3 && !strings.HasPrefix(cells[2], "Z") {
			live[cells[0]] = cells[1]
		}
	}
	return live
}

func TestNothingIsLeftBehind(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s := command(t)
			s.connect(t)
			var children []string
			for pid, parent := range parents(t) {
				if parent == strconv.Itoa(s.Process.Pid) {
					children = append(children, pid)
				}
			}
			if len(children) < 3 {
				t.Fatalf("found children %v, want at least etcd, kube-apiserver and the scheduler", children)
			}
			clean := func() bool {
				live := parents(t)
				return s.leftNoFile(t) && !slices.ContainsFunc(children, func(pid string) bool { return live[pid] != "" })
			}
			check(t, s.Process.Signal(signal))
			if err := s.Wait(); signal == syscall.SIGKILL {
				eventually(t, "the children and files are gone", clean)
			} else if err != nil || !clean() {
				t.Errorf("exit: %v; clean: %t", err, clean())
			}
		})
	}
}

func TestARejectedConfigurationStopsTheSandbox(t *testing.T) {
	config := file(t, "config.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nparallelism: -1\n")
	output := command(t, "up", "--scheduler-config", config).finish(t, 1)
	contains(t, output, "muster-scheduler stopped", "parallelism")
	if strings.Contains(output, "export KUBECONFIG") {
		t.Error("it claimed to be ready")
	}
}

func TestKubelets(t *testing.T) {
	client, kubeconfig := command(t, "up", "--nodes", file(t, "nodes.csv", "name\n"), "--scheduler", "none", "--default-scheduler").connect(t)
	if info, err := os.Stat(kubeconfig); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig is %v, %v; want mode 0600", info, err)
	}
	info, err := client.ServerVersion()
	check(t, err)
	if served, err := version.ParseSemantic(info.GitVersion); err != nil || served.Major() != 1 {
		t.Errorf("the server's version is %q", info.GitVersion)
	}

	_, err = client.CoreV1().Nodes().Create(t.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "late"},
		Status: v1.NodeStatus{
			Allocatable: v1.ResourceList{"nvidia.com/gpu": resource.MustParse("4"), v1.ResourcePods: resource.MustParse("10")},
			Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	run := func(name, node string, annotations map[string]string, want v1.PodPhase) *v1.Pod {
		t.Helper()
		pod, err := pods.Create(t.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec: v1.PodSpec{NodeName: node, RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{
				Name: "main", Image: "none", Resources: v1.ResourceRequirements{Limits: v1.ResourceList{"nvidia.com/gpu": resource.MustParse("3")}},
			}}},
		}, metav1.CreateOptions{})
		check(t, err)
		eventually(t, name+" is "+string(want), func() bool {
			pod, err = pods.Get(t.Context(), name, metav1.GetOptions{})
			check(t, err)
			return pod.Status.Phase == want
		})
		return pod
	}

	if pod := run("scheduled", "", map[string]string{"sandbox.muster.dev/checkpoint-takes": "10ms"}, v1.PodRunning); pod.Annotations["sandbox.muster.dev/gpus"] != "0|1|2" || !pod.Status.ContainerStatuses[0].Ready {
		t.Errorf("the running pod has annotations %v and status %v", pod.Annotations, pod.Status)
	}
	contains(t, run("overfills", "late", nil, v1.PodFailed).Status.Message, "Pod was rejected", "Requested: 3, Available: 1")
	_, err = pods.Patch(t.Context(), "scheduled", types.MergePatchType, []byte(`{"metadata":{"annotations":{"muster.dev/checkpoint-by":"2030-01-02T03:04:05Z"}}}`), metav1.PatchOptions{})
	check(t, err)
	eventually(t, "the notice is answered", func() bool {
		pod, err := pods.Get(t.Context(), "scheduled", metav1.GetOptions{})
		check(t, err)
		return pod.Annotations["muster.dev/checkpoint-done"] != "" && pod.Status.Phase == v1.PodRunning
	})
	check(t, pods.Delete(t.Context(), "scheduled", metav1.DeleteOptions{}))
	eventually(t, "the deleted pod is gone", func() bool {
		_, err := pods.Get(t.Context(), "scheduled", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	run("reuses", "late", map[string]string{"sandbox.muster.dev/run-for": "10ms"}, v1.PodSucceeded)
}

func TestDemo(t *testing.T) {
	s := command(t, "demo")
	s.Env = append(s.Env, "DEMO_EXIT=1")
	contains(t, s.finish(t, 0), "gang train needs 32 GPUs", "train starts whole, under spine-", strings.Repeat(" [ train ]", 4), strings.Repeat(" [ ·     ]", 4),
		"vision 40%, speech 30%, language 30%", "of vision, is given notice", "BORROWED", strings.Repeat(" [ tts   ]", 4), "starts again")
}
