package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// siblingJobs has the Jobs that name each gang, whether or not they have pods. A Job's status outlasts its pods,
// so it tells of successes that no scheduler saw.
type siblingJobs struct {
	jobs map[workload.GangID]map[types.UID]JobSeen
	// workloads is the engine's index, which says to which gang of that name each Job belongs.
	workloads *workloadIndex
}

func (s *siblingJobs) set(job JobSeen) {
	if s.jobs[job.Gang] == nil {
		s.jobs[job.Gang] = map[types.UID]JobSeen{}
	}
	s.jobs[job.Gang][job.UID] = job
}

func (s *siblingJobs) remove(job JobGone) {
	delete(s.jobs[job.Gang], job.UID)
	if len(s.jobs[job.Gang]) == 0 {
		delete(s.jobs, job.Gang)
	}
}

// of returns the Jobs that name the gang, without those that are known to be in another of that name.
func (s *siblingJobs) of(g *gang) map[types.UID]JobSeen {
	jobs := maps.Clone(s.jobs[g.id.Declared()])
	maps.DeleteFunc(jobs, func(uid types.UID, _ JobSeen) bool {
		w := s.workloads.byID[workloadID{g.id.Namespace, uid}]
		return w != nil && w.assigned.Name != "" && w.assigned != g.id
	})
	return jobs
}

// withOtherRole returns a Job that is still to create pods for the gang, of a role that is not among those.
func (s *siblingJobs) withOtherRole(g *gang, roles sets.Set[workload.Role]) (first JobSeen, found bool) {
	for _, job := range s.of(g) {
		toCome := job.Pods > job.Succeeded && job.Completed.IsZero() && job.Awaited && job.Scheduler == g.spec.Profile
		if toCome && job.Role != "" && !roles.Has(job.Role) && (!found || job.Name < first.Name) {
			first, found = job, true
		}
	}
	return first, found
}

// successes counts those of the Jobs that started together with the live members' Jobs.
// An earlier job may have had the same gang name, and its successes must not let this one start in part.
func (s *siblingJobs) successes(g *gang, size int, live []*pod) workload.Headcount {
	if g.id != g.id.Declared() && !g.running { // It was split off from the Jobs that have started.
		return nil
	}
	jobs := s.of(g)
	if len(jobs) < 2 {
		return nil
	}
	current := sets.New[types.UID]()
	var createdAt time.Time
	for _, p := range live {
		if job, found := jobs[p.Owner.UID]; found {
			current.Insert(job.UID)
			createdAt = earliest(createdAt, job.Created)
		}
	}
	count := workload.Headcount{}
	var unfinished, older int
	for _, job := range jobs {
		// Times count whole seconds, so Jobs that were created in one second are taken to belong together.
		if !job.Completed.IsZero() && !job.Completed.After(createdAt) && job.Created.Before(createdAt) {
			continue
		}
		count[job.Role] += min(job.Succeeded, job.Pods)
		if job.Completed.IsZero() {
			unfinished += job.Pods
		}
		if job.Created.Before(createdAt) {
			older += job.Pods
		}
	}
	// Either set of Jobs is a gang without the other.
	if len(current) == 0 || unfinished >= size || older >= size {
		return nil
	}
	return count
}

// sharedSuccesses keeps a gang's count of successes on one of its pods, where no one controller has that count.
// It outlasts the deletion of a finished Job, and a time when no member is bound.
type sharedSuccesses struct {
	// inherited is what an earlier leader recorded, until the next census has taken it in.
	inherited workload.Headcount
	recorded  workload.Headcount
	// recordedOn is the pod whose mark has that count.
	recordedOn *pod
}

// inheritSuccesses takes up the run that a pod's mark tells of.
func (g *gang) inheritSuccesses(p *pod) {
	g.adopt(workload.Marks{Run: p.Successes.Run})
	if g.run != p.Successes.Run {
		return
	}
	if g.owners == nil {
		g.owners = sets.New[workload.Owner]()
	}
	g.owners.Insert(p.Owner)
	if p.Successes.Count.Total() > g.shared.recorded.Total() {
		g.shared = sharedSuccesses{inherited: p.Successes.Count, recorded: p.Successes.Count, recordedOn: p}
	}
}

// recordSuccesses writes the count when it has grown, or the pod that has it has gone.
func (e *Engine) recordSuccesses(g *gang) {
	if !g.running || g.spec.Derived || len(g.owners) < 2 && g.shared.recorded == nil {
		return
	}
	count := g.without(func(*pod) bool { return true }).present
	maps.DeleteFunc(count, func(_ workload.Role, members int) bool { return members <= 0 })
	carries := func(p *pod) bool { return p != nil && p.state < leaving && !p.isPlaceholder() && g.owners.Has(p.Owner) }
	// Past the gang's size a higher count changes nothing.
	if len(count) == 0 || carries(g.shared.recordedOn) && g.shared.recorded.Total() >= min(count.Total(), g.spec.Size) {
		return
	}
	if at := slices.IndexFunc(g.members, carries); at >= 0 {
		p := g.members[at]
		g.shared = sharedSuccesses{recorded: count, recordedOn: p}
		e.actions = append(e.actions, Mark{p.Pod, workload.Marks{Rank: workload.NoRank, Successes: &workload.Successes{Carrier: p.UID, Run: g.run, Count: count, Scope: g.id.Scope}}})
	}
}
