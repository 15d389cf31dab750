package membership

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A Job's status outlasts its pods, and a Job exists before them. So the Jobs that name a gang
// tell of successes that no scheduler saw, and of roles that are still to come.

// SetJob takes in a Job that names a gang.
func (m *Members) SetJob(job event.JobSeen) {
	if m.jobs[job.Gang] == nil {
		m.jobs[job.Gang] = map[types.UID]event.JobSeen{}
	}
	m.jobs[job.Gang][job.UID] = job
	m.store.ReconcileSoon(m.store.Gang(job.Gang))
}

// RemoveJob undoes SetJob.
func (m *Members) RemoveJob(job event.JobGone) {
	delete(m.jobs[job.Gang], job.UID)
	if len(m.jobs[job.Gang]) == 0 {
		delete(m.jobs, job.Gang)
	}
}

// jobsOf returns the Jobs that name the gang, without those that are known to be in another of that name.
func (m *Members) jobsOf(g *state.Gang) map[types.UID]event.JobSeen {
	jobs := maps.Clone(m.jobs[g.ID.Declared()])
	maps.DeleteFunc(jobs, func(uid types.UID, _ event.JobSeen) bool {
		w := m.workloads.byID[workloadID{g.ID.Namespace, uid}]
		return w != nil && w.assigned.Name != "" && w.assigned != g.ID
	})
	return jobs
}

// jobWithOtherRole returns a Job that is still to create pods for the gang, of a role that is not among those.
func (m *Members) jobWithOtherRole(g *state.Gang, roles sets.Set[workload.Role]) (first event.JobSeen, found bool) {
	for _, job := range m.jobsOf(g) {
		toCome := job.Pods > job.Succeeded && job.Completed.IsZero() && job.Awaited && job.Scheduler == g.Spec.Profile
		if toCome && job.Role != "" && !roles.Has(job.Role) && (!found || job.Name < first.Name) {
			first, found = job, true
		}
	}
	return first, found
}

// siblingSuccesses counts those of the Jobs that started together with the live members' Jobs.
// An earlier job may have had the same gang name, and its successes must not let this one start in part.
func (m *Members) siblingSuccesses(g *state.Gang, live []*state.Pod) workload.Headcount {
	if g.ID != g.ID.Declared() && !m.InRun(g) { // It was split off from the Jobs that have started.
		return nil
	}
	jobs := m.jobsOf(g)
	if len(jobs) < 2 {
		return nil
	}
	var anyLive bool
	var createdAt time.Time
	var size int
	for _, p := range live {
		size = cmp.Or(size, p.Info.Size)
		if job, found := jobs[p.Info.Owner.UID]; found {
			anyLive, createdAt = true, moment.Earliest(createdAt, job.Created)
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
	if !anyLive || unfinished >= size || older >= size {
		return nil
	}
	return count
}
