// Package cluster tells stories of failure and recovery, on the sandbox or, with -real, on real kubelets.
// Where the two differ, the sandbox is wrong.
package cluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

var (
	onRealCluster = flag.Bool("real", false, "run on real kubelets, as make test-cluster does")
	showTimeline  = flag.Bool("timeline", false, "print what happened to each pod even if the story passes")
)

// cluster is all that differs between the sandbox and the real cluster. Both run Muster with its default settings.
type cluster interface {
	// connect returns an administrator's client, and the path of its kubeconfig.
	connect() (client kubernetes.Interface, kubeconfig string)
	// addNode adds one with gpusPerNode GPUs.
	addNode(ctx context.Context, name string, labels map[string]string) (node, error)
	// runs reports whether the pod's container runs, even if the API server has forgotten the pod.
	runs(ctx context.Context, pod *corev1.Pod) (bool, error)
}

// node is a machine that a story can break.
type node interface {
	// killKubelet leaves the node's containers running.
	killKubelet(context.Context) error
	restartKubelet(context.Context) error
	// rejectPods makes the kubelet fail each new GPU pod with UnexpectedAdmissionError.
	rejectPods(context.Context) error
}

const gpusPerNode = 8

var stories = []struct {
	name  string
	nodes int
	tell  func(*story)
}{
	{"dead-node-job", 3, jobLeavesADeadNode},
	{"dead-node-statefulset", 3, statefulSetWaitsForFencing},
	{"evicted-job", 2, jobSurvivesEvictions},
	{"exit-under-notice", 1, jobSurvivesExitsUnderNotice},
	{"fail-job-policy", 1, jobFailsIfItsPolicySaysSo},
	{"grace-period", 1, victimGetsItsGracePeriod},
	{"image-never-pulls", 1, gangGivesUpOnAnImage},
	{"crash-loop", 1, gangGivesUpOnACrashLoop},
	{"slow-start", 1, slowStartIsLeftAlone},
	{"rejecting-kubelet", 3, replacementAvoidsARejectingNode},
	{"nvidia-idle", 1, idleGPUsAreTakenBack},
	{"nvidia-xid", 3, gangIsRepairedAfterAnXid},
}

func TestMain(m *testing.M) {
	flag.Parse()
	if !*onRealCluster {
		os.Exit(m.Run())
	}
	status, err := isolate(m.Run)
	if err != nil {
		fmt.Fprintf(os.Stderr, "The real cluster cannot run here: %v\nSee docs/development/contributing.md. make test runs the same stories on the sandbox.\n", err)
		status = 1
	}
	os.Exit(status)
}

func TestStories(t *testing.T) {
	start := startSandbox
	if *onRealCluster {
		start = startReal
	}
	c := start(t)
	client, _ := c.connect()
	_, err := client.SchedulingV1().PriorityClasses().Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgent}, Value: 100}, metav1.CreateOptions{})
	check(t, err)

	// The stories mostly wait, so all run at once. t.Parallel would run only one for each core.
	var preparing, telling sync.WaitGroup
	preparing.Add(len(stories))
	for _, entry := range stories {
		telling.Go(func() {
			prepared := sync.OnceFunc(preparing.Done)
			defer prepared() // For a story that is left out, or whose nodes do not start.
			t.Run(entry.name, func(t *testing.T) {
				s := newStory(t, c, entry.name, entry.nodes)
				prepared()
				// Starting nodes takes every core, which would count against the deadlines of a story that had begun.
				preparing.Wait()
				entry.tell(s)
			})
		})
	}
	telling.Wait()
	chart, installed := c.(release)
	if installed {
		t.Run("uninstall", func(t *testing.T) { uninstallLeavesNoTaint(newStory(t, c, "uninstall", 1), chart) })
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
