package inspect

import (
	"fmt"
	"testing"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func TestWhichGangObjectsANameLeadsTo(t *testing.T) {
	ofJob := fake.OwnedBy("batch/v1", "Job", "train")
	for name, test := range map[string]struct {
		job   string
		build func(*fake.Cluster)
		// want has the objects, and whether one is to be waited for.
		want string
	}{
		"a misspelt name":       {"", func(*fake.Cluster) {}, "[] false"},
		"a job with no pod yet": {"spec: {}", func(*fake.Cluster) {}, "[] true"},
		"a suspended job":       {"spec: {suspend: true}", func(*fake.Cluster) {}, "[] false"},
		"pods with no object":   {"spec: {}", func(c *fake.Cluster) { c.Pod("a", 1, ofJob) }, "[] true"},
		"a job that waits": {"spec: {}", func(c *fake.Cluster) {
			c.Pod("a", 1, ofJob)
			c.Gang("other-name", v1alpha1.GangQueued, fake.Members("a"), fake.OfJob("train", "train"))
		}, "[other-name] false"},
		"a job that was submitted again": {"spec: {}", func(c *fake.Cluster) {
			c.Gang("train", v1alpha1.GangIncomplete, fake.OfJob("train", "earlier"))
		}, "[] true"},
		"a job that has ended": {"", func(c *fake.Cluster) { c.Gang("train", v1alpha1.GangSucceeded) }, "[train] false"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.New(t)
			if test.job != "" {
				c.Workload("batch/v1", "Job", "train", "", test.job)
			}
			test.build(c)
			q := newInquiry(&c.Objects, c.Build(), c.Owners, handle{name: "train"})
			q.workload = c.Workloads["Job/train"]
			gangs, coming := q.gangObjects()
			if got := fmt.Sprint(namesOf(gangs), coming); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
