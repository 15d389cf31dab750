package replay

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

const deviceNodes = "name,gpus,product,devices\n"

func TestRoutes(t *testing.T) {
	for name, tc := range map[string]struct{ nodes, job, want string }{
		"plugin":               {"a,2,H100,\n", "0.5,1", "nvidia.com/gpu"},
		"DRA":                  {"a,2,H100,dra\nb,0,,\n", "2,1", "gpus-2"},
		"both":                 {"a,2,H100,dra\nb,2,H100,plugin\n", "2,2", "nvidia.com/gpu"},
		"a share, rounded up":  {"a,2,H100,dra\n", "0.5,2", "gpus-1"},
		"a share of each size": {"a,1,H200,shared\nb,1,H100,shared\nc,1,A100,shared\nd,1,T4,\n", "0.25,12", "share-250-of-80gi-of-141gi"},
		"too many shares":      {"a,2,H100,shared\nb,2,H100,dra\n", "0.4,5", "it needs 5 pods of 0.4 of a GPU; the empty fleet has room for 4"},
		"only MIG instances":   {"a,2,H100,mig\nb,2,A100,dynamic-mig\n", "1,1", "it needs 1 pod of 1 GPU; the empty fleet has room for 0"},
	} {
		t.Run(name, func(t *testing.T) {
			job, got := newHistoryOn(t, deviceNodes+tc.nodes, "j,0,1,"+tc.job).jobs[0], "nvidia.com/gpu"
			if job.obstacle != "" {
				got = job.obstacle
			} else if job.Claim != nil {
				got = job.Claim.Name
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestSharesAreCheckedByTheMemoryTheyGot(t *testing.T) {
	h := newHistoryOn(t, deviceNodes+"n,2,H100,shared\n", "a,0,,0.5,1\nb,0,5,0.5,1\nc,0,,0.5,1\nd,0,,0.1,1\nwhole,0,,1,1\n")
	share := func(job, memory string) *v1.Pod {
		pod := h.bind(job, 0, "n")
		pod.Annotations[kubelet.AnnotationGPUMemory] = memory
		return h.begin(pod, "0", 0)
	}
	share("a", "40Gi")
	h.finish(share("b", "40Gi"), v1.PodSucceeded, 5)
	share("c", "40Gi")
	share("d", "8Gi")
	h.run("whole", 0, "n", "0", 0)
	if diff := cmp.Diff([]string{
		"pod 0 of d made 88Gi booked on GPU 0 of n, which has 80Gi",
		"pod 0 of a and pod 0 of whole both held GPU 0 of n",
	}, h.doubleBookings); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	var summary strings.Builder
	h.Print(&summary)
	if !strings.Contains(summary.String(), "4 jobs asked for a share of a GPU. Each share is a claim") {
		t.Errorf("the summary is:\n%s", &summary)
	}
}
