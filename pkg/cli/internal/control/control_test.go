package control

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func TestWhatIsWrittenAndSaid(t *testing.T) {
	const stopped = "timeLimit: {limit: 1h, stopped: 1}"
	for name, test := range map[string]struct {
		change        func(subject) change
		phase         v1alpha1.GangPhase
		spec          v1alpha1.GangSpec
		status        string
		patch, report string
	}{
		"hold":                   {hold, v1alpha1.GangQueued, v1alpha1.GangSpec{}, "", `{"hold":true}`, "Gang train is on hold until muster resume. It keeps its place"},
		"hold again":             {hold, v1alpha1.GangHeld, v1alpha1.GangSpec{Hold: true}, "", "null", "was on hold already"},
		"hold what runs":         {hold, v1alpha1.GangRunning, v1alpha1.GangSpec{}, fake.Placed(4, 32), `{"hold":true}`, "keeps its 4 pods on nodes"},
		"hold a sweep":           {hold, v1alpha1.GangQueued, v1alpha1.GangSpec{}, "subject: {independent: true, workloads: [{kind: Job}]}, " + fake.Pending(200, 200), `{"hold":true}`, "Job train, with all its 200 pods,"},
		"resume":                 {resume, v1alpha1.GangHeld, v1alpha1.GangSpec{Hold: true, Resumes: 2}, "", `{"hold":false,"resumes":3}`, "has kept its place in line"},
		"resume a limit":         {resume, v1alpha1.GangHeld, v1alpha1.GangSpec{}, "timeLimit: {limit: 1h, stopped: 1}", `{"hold":false,"resumes":1}`, "with the whole limit"},
		"resume one trial":       {resume, v1alpha1.GangRunning, v1alpha1.GangSpec{Resumes: 2}, stopped, `{"hold":false,"resumes":3}`, "with the whole limit"},
		"resume it twice":        {resume, v1alpha1.GangRunning, v1alpha1.GangSpec{Resumes: 3}, "timeLimit: {limit: 1h}", "null", "is Running, and neither on hold nor stopped"},
		"resume under notice":    {resume, v1alpha1.GangEvicting, v1alpha1.GangSpec{}, "notice: {reason: TimeLimitReached}", "null", "once it has stopped"},
		"resume in a held queue": {resume, v1alpha1.GangHeld, v1alpha1.GangSpec{}, "queue: paused", "null", "no hold of its own, so there is nothing to resume. Nothing of it starts while queue paused"},
		"move up":                {prioritize(50), v1alpha1.GangQueued, v1alpha1.GangSpec{}, "priority: 7", `{"priority":50}`, "has priority 50, where it had 7."},
		"to zero":                {prioritize(0), v1alpha1.GangRunning, v1alpha1.GangSpec{}, fake.Placed(1, 1), `{"priority":0}`, "It has started"},
		"above the most":         {prioritize(500), v1alpha1.GangQueued, v1alpha1.GangSpec{}, "", `{"priority":500}`, "counts as 50: that is the maxPriority of queue research"},
		"extend":                 {extend(time.Hour), v1alpha1.GangRunning, v1alpha1.GangSpec{Extension: metav1.Duration{Duration: time.Hour}}, "timeLimit: {limit: 2h, extension: 1h}", `{"extension":"2h0m0s"}`, "limit of 3h0m0s, where it had 2h0m0s."},
		"extend again at once":   {extend(time.Hour), v1alpha1.GangRunning, v1alpha1.GangSpec{Extension: metav1.Duration{Duration: time.Hour}}, "timeLimit: {limit: 1h}", `{"extension":"2h0m0s"}`, "limit of 3h0m0s, where it had 2h0m0s."},
		"extend past the most":   {extend(9 * time.Hour), v1alpha1.GangRunning, v1alpha1.GangSpec{}, "timeLimit: {limit: 1h}", `{"extension":"3h0m0s"}`, "Queue research has a maxTimeLimit of 4h0m0s."},
		"extend at the most":     {extend(time.Hour), v1alpha1.GangRunning, v1alpha1.GangSpec{}, "timeLimit: {limit: 4h}", "null", "nothing was changed"},
		"extend too late":        {extend(time.Hour), v1alpha1.GangHeld, v1alpha1.GangSpec{}, stopped, "null", "muster resume first"},
		"extend no limit":        {extend(time.Hour), v1alpha1.GangRunning, v1alpha1.GangSpec{}, "", "null", "has no time limit"},
		"clear":                  {clearPriority, v1alpha1.GangQueued, v1alpha1.GangSpec{Priority: new(int32(0))}, "", `{"priority":null}`, "of its pods again"},
		"clear nothing":          {clearPriority, v1alpha1.GangQueued, v1alpha1.GangSpec{}, "", "null", "of its pods already"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.New(t)
			c.Queue("research", "", 0, 0, 0, "spec: {maxPriority: 50, maxTimeLimit: 4h}")
			c.Queue("vision", "research", 0, 0, 0, "spec: {maxPriority: 100}")
			c.Queue("paused", "", 0, 0, 0, "spec: {hold: true}")
			gang := c.Gang("train", test.phase, test.status)
			gang.Spec = test.spec
			got := test.change(subject{gang, queuetree.New(c.Queues...)})
			patch, err := json.Marshal(got.patch)
			if err != nil || string(patch) != test.patch || !strings.Contains(fmt.Sprint(got.report, got.refusal), test.report) {
				t.Errorf("got %s and %q, %v; want %s and %q", patch, got.report, err, test.patch, test.report)
			}
		})
	}
}

func TestTargets(t *testing.T) {
	for line, want := range map[string]string{
		"train job/a": "[train] [job/a]",
		"job a b":     "[job a] [job b]",
		"job":         "[job]",
		"Queue/vision queues.muster.dev/speech queue": "queue vision queue speech [queue]",
		"queue vision speech":                         "queue vision queue speech",
		"queue.scheduling.volcano.sh/a":               "[queue.scheduling.volcano.sh/a]",
	} {
		var got []string
		for _, target := range readTargets(strings.Fields(line), func(word string) bool { return word == "job" }) {
			if name, isQueue := target.queue(); isQueue {
				got = append(got, "queue "+name)
			} else {
				got = append(got, fmt.Sprint(target.words()))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s is %s, want %s", line, got, want)
		}
	}
}

func TestPriorities(t *testing.T) {
	for line, want := range map[string]string{"train -10 -n vision": "train -n vision -- -10", "train -- -10": "train -- -10", "train 10": "train 10"} {
		if got := strings.Join(numbersLast(strings.Fields(line)), " "); got != want {
			t.Errorf("%s becomes %s, want %s", line, got, want)
		}
	}
	for text, valid := range map[string]bool{"-1000000000": true, "+5": true, "1000000001": false, "1.5": false, "high": false, "": false} {
		_, err := readPriority(text)
		if valid != (err == nil) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
