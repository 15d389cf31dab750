package record

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// tally counts what a user should know of the jobs table. The first two are of pods.
type tally struct{ gpuless, unpriced, withdrawn, running, waiting, unconfined int }

func (h *history) addJobs(t *tables, s *site, pods []*pod) (count tally) {
	a, uses := newAppraiser(s, pods), map[string]int{}
	// Work without a user belongs to its namespace, which says nothing new while each queue has only one.
	firstUsers, usersMatter := map[string]trace.UserName{}, false
	for _, j := range gather(pods) {
		members := slices.Concat(j.successions...)
		parts := j.parts(a, &count)
		ended := !slices.ContainsFunc(j.successions, func(s succession) bool { return s.last().ended.IsZero() })
		started := slices.ContainsFunc(members, func(p *pod) bool { return !p.started.IsZero() })
		switch {
		case !slices.ContainsFunc(parts, func(p *part) bool { return p.GPUs > 0 }) && !forMuster(members[0].member):
			count.gpuless += len(members)
			continue
		case ended && !started:
			count.withdrawn++
			continue
		case !started:
			count.waiting++
		case !ended:
			count.running++
		}
		name := j.namespace + "/" + j.name
		uses[name]++
		if uses[name] > 1 {
			name += "#" + strconv.Itoa(uses[name])
		}
		spec := agree(members)
		settings, confined := s.settings(&spec, j.namespace)
		if size := j.size(spec.Size, started, ended); size != len(j.successions) {
			settings[keys.GangSize] = strconv.Itoa(size)
		}
		if len(parts) > 1 {
			settings[keys.Gang] = name
		}
		submit := members[0].CreationTimestamp.Time
		owner := cmp.Or(h.submitted[members[0].member.Owner.UID], &submission{})
		if j.tie != apart {
			submit = moment.Earliest(submit, owner.CreationTimestamp.Time)
		}
		user := cmp.Or(trace.UserName(spec.User), owner.user, trace.UserName(j.namespace))
		queue := settings[keys.Queue]
		firstUsers[queue] = cmp.Or(firstUsers[queue], user)
		usersMatter = usersMatter || string(user) != j.namespace || user != firstUsers[queue]
		t.origin = moment.Earliest(t.origin, submit)
		for i, p := range parts {
			p.Name = trace.JobName(name)
			if len(parts) > 1 {
				p.Name += trace.JobName(fmt.Sprint("/", i))
			}
			p.Submit, p.Duration, p.Settings, p.Times = trace.Seconds(submit.Unix()), p.duration(), maps.Clone(settings), times(&spec)
			p.User = user
			p.addRole(spec.RoleSizes[p.role], parts, started)
			role := spec.RoleTopologies[p.role]
			roleConfined := s.setLevels(p.Settings, map[keys.Key]fabric.Key{keys.RoleTopologyRequired: role.Required, keys.RoleTopologyPreferred: role.Preferred})
			t.jobs, confined = append(t.jobs, p.Job), confined && roleConfined
		}
		if !confined {
			count.unconfined++
		}
	}
	slices.SortStableFunc(t.jobs, func(a, b trace.Job) int { return cmp.Compare(a.Submit, b.Submit) })
	for i := range t.jobs {
		t.jobs[i].Submit -= trace.Seconds(t.origin.Unix())
		if !usersMatter {
			t.jobs[i].User = ""
		}
	}
	return count
}

// part is the successions of a job that are alike, and so make one row.
type part struct {
	trace.Job
	role        workload.Role
	successions []succession
}

func (j *job) parts(a *appraiser, count *tally) (parts []*part) {
	alike := map[string]*part{}
	for _, s := range j.successions {
		var most need
		for _, p := range s {
			n := a.need(p)
			if n.gpus >= most.gpus {
				most = n
			}
			if n.unpriced {
				count.unpriced++
			}
		}
		member := s.last().member
		cpu, memory := member.Requests[corev1.ResourceCPU], member.Requests[corev1.ResourceMemory]
		key := fmt.Sprintf("%q %q %d %d %d %d", member.Role, most.products, most.gpus, cpu, memory, member.Priority)
		if alike[key] == nil {
			alike[key] = &part{role: member.Role, Job: trace.Job{
				GPUs: most.gpus, Products: most.products, Priority: member.Priority,
				CPU: *resource.NewMilliQuantity(cpu, resource.DecimalSI), Memory: *resource.NewQuantity(memory, resource.BinarySI),
			}}
			parts = append(parts, alike[key])
		}
		alike[key].successions = append(alike[key].successions, s)
		alike[key].Pods++
	}
	return parts
}

// duration is the mean time for which the successions had a node, so the row has the GPU time that its pods had.
func (p *part) duration() trace.Seconds {
	var total time.Duration
	var used int
	for _, s := range p.successions {
		if s.last().ended.IsZero() {
			return trace.Forever
		}
		runs := s.runs()
		for _, run := range runs {
			total += max(0, run.end.Sub(run.start))
		}
		used += min(len(runs), 1)
	}
	return trace.Seconds(math.Round(total.Seconds() / float64(max(used, 1))))
}

// runs are the times for which the succession's pods had a node. One that lingers does not count beside its replacement.
func (s succession) runs() (runs []span) {
	for i, p := range s {
		if p.started.IsZero() {
			continue
		}
		run := span{p.started, p.ended}
		if i+1 < len(s) {
			run.end = cmp.Or(moment.Earliest(p.ended, s[i+1].started), p.left)
		}
		runs = append(runs, run)
	}
	return runs
}

// size is how many pods must start together. A job that has run is never given more than it was seen to need.
func (j *job) size(declared int, started, ended bool) int {
	switch {
	case declared > 0 && !started:
		return declared
	case declared > 0:
		return min(declared, len(j.successions))
	case !started || !ended && j.tie != batch:
		return len(j.successions)
	}
	var runs []span
	for _, s := range j.successions {
		runs = append(runs, s.runs()...)
	}
	return min(peak(runs), len(j.successions))
}

// addRole asks for no more of a role than a job that has run was seen to have.
func (p *part) addRole(size int, parts []*part, started bool) {
	if p.role == "" {
		return
	}
	p.Settings[keys.Role] = string(p.role)
	var seen int
	for _, other := range parts {
		if other.role == p.role {
			seen += other.Pods
		}
	}
	if started {
		size = min(size, seen)
	}
	if size > 0 {
		p.Settings[keys.RoleSize] = strconv.Itoa(size)
	}
}

// agree takes each key from the first pod that sets it. Under another scheduler nothing has made the pods agree.
func agree(pods []*pod) (spec workload.Spec) {
	spec.RoleSizes, spec.RoleTopologies = map[workload.Role]int{}, map[workload.Role]workload.Levels{}
	for _, p := range pods {
		set := &p.member.Spec
		if p.member.GangName != "" {
			spec.Size = cmp.Or(spec.Size, set.Size)
		}
		for role, size := range set.RoleSizes {
			spec.RoleSizes[role] = cmp.Or(spec.RoleSizes[role], size)
		}
		spec.Topology = workload.Topology{
			Required:  cmp.Or(spec.Topology.Required, set.Topology.Required),
			Segment:   cmp.Or(spec.Topology.Segment, set.Topology.Segment),
			Preferred: cmp.Or(spec.Topology.Preferred, set.Topology.Preferred),
		}
		if spec.InnerSegments == nil {
			spec.InnerSegments = set.InnerSegments
		}
		spec.RoleTopologies[p.member.Role], spec.Split = cmp.Or(spec.RoleTopologies[p.member.Role], roleLevels(p.member)), cmp.Or(spec.Split, set.Split)
		spec.SegmentSize, spec.Links = cmp.Or(spec.SegmentSize, set.SegmentSize), cmp.Or(spec.Links, set.Links)
		spec.Queue, spec.Preemptible = cmp.Or(spec.Queue, set.Queue), cmp.Or(spec.Preemptible, set.Preemptible)
		spec.Runtime.Duration = cmp.Or(spec.Runtime.Duration, set.Runtime.Duration, set.TimeLimit.Duration, p.member.Lifetime)
		spec.CheckpointTimeout, spec.User = cmp.Or(spec.CheckpointTimeout, set.CheckpointTimeout), cmp.Or(spec.User, set.User)
	}
	return spec
}

// roleLevels are those of the pod's role, or else of the innermost subgroup that has any. The tables have no other subgroups.
func roleLevels(pod *workload.Pod) workload.Levels {
	levels := pod.RoleTopologies[pod.Role]
	for _, subgroup := range slices.Backward(pod.Subgroups) {
		if subgroup.SegmentSize == 0 {
			levels = cmp.Or(levels, subgroup.Levels)
		}
	}
	return levels
}

// settings reports false if it had to leave out a topology key, which the simulator would refuse.
func (s *site) settings(spec *workload.Spec, namespace string) (settings map[keys.Key]string, whole bool) {
	settings = map[keys.Key]string{
		keys.Queue:         cmp.Or(string(spec.Queue), s.queues[namespace], namespace),
		keys.GPULinks:      string(spec.Links),
		keys.TopologySplit: string(spec.Split),
		keys.Preemptible:   string(spec.Preemptible),
	}
	whole = s.setLevels(settings, map[keys.Key]fabric.Key{keys.TopologyRequired: spec.Topology.Required, keys.TopologyPreferred: spec.Topology.Preferred})
	var sizes, levels []string
	for _, segment := range spec.Segments() {
		column := string(s.columns[segment.Level])
		if column != "" {
			sizes, levels = append(sizes, strconv.Itoa(segment.Size)), append(levels, column)
		}
		whole = whole && column != ""
	}
	settings[keys.SegmentSize], settings[keys.SegmentTopology] = strings.Join(sizes, ","), strings.Join(levels, ",")
	return settings, whole
}

// setLevels reports false if it had to leave one out.
func (s *site) setLevels(settings map[keys.Key]string, levels map[keys.Key]fabric.Key) (whole bool) {
	whole = true
	for key, level := range levels {
		settings[key] = string(s.columns[level])
		whole = whole && (level == "" || settings[key] != "")
	}
	return whole
}

// longestRuntime is the most that the key takes. A longer activeDeadlineSeconds says nothing of use.
const longestRuntime = 10_000 * time.Hour

func times(spec *workload.Spec) map[keys.Key]trace.Seconds {
	found := map[keys.Key]trace.Seconds{}
	for key, length := range map[keys.Key]time.Duration{keys.Runtime: spec.Runtime.Duration, keys.CheckpointTimeout: spec.CheckpointTimeout.Duration} {
		if 0 < length && length <= longestRuntime {
			found[key] = trace.Seconds(length.Seconds())
		}
	}
	return found
}
