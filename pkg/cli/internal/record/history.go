package record

import (
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// history is all that has been seen of a cluster, whether or not it still exists. It does no I/O.
type history struct {
	machines map[types.NodeName]*machine
	devices  *devices
	// queues has every namespace, with the queue that its label names, if any.
	queues map[string]string
	// submitted has every Job.
	submitted map[types.UID]*submission
	// pods is nil for those that exist and are passed over.
	pods map[types.UID]*pod
	// turns counts the news of pods, whose order is finer than their times.
	turns int
	// passedOver counts the pods that were not kept, and missed those whose end was not seen.
	passedOver, missed int
}

func newHistory() *history {
	return &history{
		machines: map[types.NodeName]*machine{}, devices: newDevices(), queues: map[string]string{},
		submitted: map[types.UID]*submission{}, pods: map[types.UID]*pod{},
	}
}

// pod is the life of one pod.
type pod struct {
	*sighting
	// left is when its controller could first replace it, and ended when it gave up its node. Each is zero until then.
	left, ended time.Time
	// cameOn and leftOn are turns. They are 0 for what was not seen to happen.
	cameOn, leftOn int
	// found is when it was first seen. missed is set if it went while the watch was broken, at a time that is not known.
	found  time.Time
	missed bool
	// done is set if it succeeded by itself. One that is deleted may exit cleanly too.
	done bool
}

func (h *history) takeNamespace(namespace *corev1.Namespace, _ news) {
	h.queues[namespace.Name] = namespace.Labels[string(keys.Queue)]
}

// submission is what is kept of a batch Job.
type submission struct {
	metav1.ObjectMeta
	// user is the one in its own metadata, which its pods do not show until Muster has bound them.
	user trace.UserName
}

func readSubmission(job *batchv1.Job) *submission {
	name, _ := keys.User.Lookup(job)
	user := trace.UserName(strings.TrimSpace(name))
	if !user.Valid() {
		user = ""
	}
	return &submission{identity(&job.ObjectMeta), user}
}

func (h *history) takeJob(job *submission, _ news) {
	h.submitted[job.UID] = job
}

func (h *history) takePod(s *sighting, n news) {
	p := h.pods[s.UID]
	if s.member == nil {
		if _, counted := h.pods[s.UID]; !counted {
			h.passedOver++
		}
		h.pods[s.UID] = nil
		if n.gone {
			delete(h.pods, s.UID)
		}
		return
	}
	turn := 0
	if !n.listed {
		h.turns++
		turn = h.turns
	}
	if p == nil {
		if _, counted := h.pods[s.UID]; counted {
			h.passedOver-- // It has been given its group since.
		}
		p, turn = &pod{cameOn: turn, found: n.at}, 0
		h.pods[s.UID] = p
	}
	p.sighting = s
	if p.ended.IsZero() {
		switch {
		case !s.finished.IsZero():
			p.ended = s.finished
		case s.terminal && n.listed:
			p.ended = s.lastChange
		case s.terminal || n.gone:
			p.ended = moment.Earliest(n.at.Truncate(time.Second), s.member.GoneBy)
			if n.missed {
				p.missed = true
				h.missed++
			}
		}
	}
	if left := moment.Earliest(p.ended, s.deleted); p.left.IsZero() && !left.IsZero() {
		p.left, p.leftOn, p.done = left, turn, s.succeeded && !left.Equal(s.deleted)
	}
}

// tables are a history as the simulator takes it.
type tables struct {
	fleet *trace.Fleet
	jobs  []trace.Job
	// origin is when the first job was submitted.
	origin time.Time
	// notes say what was left out or assumed.
	notes []string
}

func (t *tables) note(count int, text string) {
	if count > 0 {
		t.notes = append(t.notes, fmt.Sprintf("%s: %d.", text, count))
	}
}

func (h *history) tables() *tables {
	h.devices.settle()
	var pods []*pod
	for _, p := range h.pods {
		if p != nil {
			pods = append(pods, p)
		}
	}
	t, site := &tables{}, h.newSite(pods)
	t.fleet = site.fleet()
	tally := h.addJobs(t, site, pods)
	t.note(len(h.machines)-len(site.machines), "Nodes left out because they were not there when the cluster had the most GPUs")
	t.note(h.passedOver+tally.gpuless, "Pods left out because their jobs use no GPU")
	t.note(tally.unpriced, "Pods whose claims and templates are gone or match no device, so that their GPUs are not known")
	t.note(tally.withdrawn, "Jobs left out because they ended before they started")
	t.note(tally.running, "Jobs still running, which have no duration and so never end")
	t.note(tally.waiting, "Jobs still waiting, which have no duration and so never end")
	t.note(h.missed, "Pods that went while the watch was broken, and are taken to have run until it was back")
	t.note(tally.unconfined, "Jobs that lost a topology key, which no column of the nodes table has")
	if renamed := site.renamed(); renamed != "" {
		t.notes = append(t.notes, "The levels are "+renamed+".")
	}
	return t
}
