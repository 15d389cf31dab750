package estimate

import (
	"cmp"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// The bounds on the ended jobs that are remembered. Past the second, the queues that have most give way.
const (
	mostEndedInQueue = 3000
	mostEnded        = 50_000
)

// history has each queue's ended jobs, oldest first.
type history map[quota.Name][]journal.Record

func (h history) add(ended []journal.Record) {
	for _, r := range ended {
		queue := r.Kind.Value().Queue
		h[queue] = append(h[queue], r)
	}
	for most := mostEndedInQueue; len(ended) > 0; most = most * 9 / 10 {
		var total int
		for queue, records := range h {
			h[queue] = records[max(0, len(records)-most):]
			total += len(h[queue])
		}
		if total <= mostEnded {
			return
		}
	}
}

func (h history) queues() []quota.Name { return slices.Sorted(maps.Keys(h)) }

// Relearn takes in the work that stored Gang objects show to have ended. It is for an estimator that has seen none itself.
func (e *Estimator) Relearn(gangs []*v1alpha1.Gang, now time.Time) {
	var ended []journal.Record
	for _, g := range gangs {
		ended = append(ended, recordsOf(g, now)...)
	}
	slices.SortFunc(ended, journal.CompareRecords)
	e.history.add(ended)
}

func recordsOf(g *v1alpha1.Gang, now time.Time) []journal.Record {
	s := &g.Status
	if len(s.Attempts) == 0 || slices.ContainsFunc(s.Subject.Workloads, serves) {
		return nil
	}
	kind := journal.Kind{
		Account:   quota.Account{Queue: quota.Name(s.Queue), User: quota.User(cmp.Or(s.User, g.Namespace))},
		Namespace: g.Namespace, Priority: s.Priority, Pods: max(1, s.Pods.Minimum),
	}
	r := journal.Record{Submitted: s.Created.Time, Started: s.Attempts[0].Start.Time}
	var gpus float64
	for _, attempt := range s.Attempts {
		gpus, r.Ran = max(gpus, attempt.GPUs), r.Ran+max(0, cmp.Or(attempt.End.Time, now).Sub(attempt.Start.Time))
	}
	count := 1
	switch done := s.Pods.Succeeded + s.Pods.Failed; {
	case s.Subject.Independent && done > 0 && (done > 1 || !s.Phase.Ended()):
		gpus, r.Ran = meanOfSweep(s, gpus, now)
		count, r.Started = min(done, mostRelearnedOfSweep), r.Submitted // It is not known how long each pod waited.
	case s.Phase != v1alpha1.GangSucceeded && s.Phase != v1alpha1.GangFailed:
		return nil
	}
	if gpus <= 0 {
		return nil
	}
	kind.GPUs = currency.Milli(gpus * float64(currency.Whole))
	r.Kind = unique.Make(kind)
	return slices.Repeat([]journal.Record{r}, count)
}

// mostRelearnedOfSweep keeps copies of one mean from outweighing all else.
const mostRelearnedOfSweep = 100

// meanOfSweep returns the GPUs and the run time of one independent pod. The object has only their sums.
func meanOfSweep(s *v1alpha1.GangStatus, mostGPUs float64, now time.Time) (gpus float64, ran time.Duration) {
	done := float64(s.Pods.Succeeded + s.Pods.Failed)
	gpus = max(min(1, mostGPUs), mostGPUs/done) // Once its pods have gone, nothing says how large each was.
	if live := s.Pods.Placed + s.Pods.Pending; live > 0 {
		gpus = s.GPUs.Total / float64(live)
	}
	if gpus <= 0 {
		return 0, 0
	}
	// The pods that run are halfway through, on average.
	hours := (s.Totals.GPUHours + s.UncountedGPUHours(now)) / gpus / (done + float64(s.Pods.Placed)/2)
	return gpus, time.Duration(min(hours, horizon.Hours()) * float64(time.Hour))
}

func serves(w v1alpha1.ObjectReference) bool {
	return w.Kind == "Deployment" || workload.Owner(w).Serves()
}
