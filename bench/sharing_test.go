package bench

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
)

const (
	nodeGPUs  = 8
	rackNodes = 8
	// leastTeamJobs leaves out teams so small that their mean delay says nothing.
	leastTeamJobs = 100

	// These two are assumptions. No public trace says what a scattered placement or an eviction has cost its jobs.
	scatterCost, checkpointEvery = "--scatter-cost=0.15", "--checkpoint-every=30m"
)

type team string

// job has times in seconds, and the GPUs of all its pods.
type job struct {
	team             team
	submit, duration float64
	gpus             int
}

// sharing is a workload in which teams pool their nodes.
type sharing struct {
	jobs  []job
	nodes map[team]int
	// rack is rackNodes if it is 0. Where declare is set, each job declares that many times its duration.
	rack    int
	declare float64
}

// pool gives each team the whole nodes that its mean demand would fill to that load, and at least enough for its largest job.
func pool(jobs []job, load float64) sharing {
	counts := map[team]int{}
	for _, j := range jobs {
		counts[j.team]++
	}
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return counts[j.team] < leastTeamJobs })
	slices.SortFunc(jobs, func(a, b job) int {
		return cmp.Or(cmp.Compare(a.submit, b.submit), cmp.Compare(a.duration, b.duration), cmp.Compare(a.gpus, b.gpus), cmp.Compare(a.team, b.team))
	})
	span := jobs[len(jobs)-1].submit - jobs[0].submit
	s, work := sharing{jobs: jobs, nodes: map[team]int{}}, map[team]float64{}
	for _, j := range jobs {
		work[j.team] += j.duration * float64(j.gpus)
		s.nodes[j.team] = max(s.nodes[j.team], nodesFor(float64(j.gpus)), nodesFor(work[j.team]/span/load))
	}
	return s
}

func nodesFor(gpus float64) int { return int(math.Ceil(gpus / nodeGPUs)) }

// vary puts some of the teams, or with none named all, on another cluster.
func (s sharing) vary(load float64, rack int, teams ...team) sharing {
	jobs := slices.DeleteFunc(slices.Clone(s.jobs), func(j job) bool { return len(teams) > 0 && !slices.Contains(teams, j.team) })
	varied := pool(jobs, load)
	varied.rack = rack
	return varied
}

// times has each job come n times, a second apart, to n times the nodes. Independent jobs would even out, and wait less.
func (s sharing) times(n int) sharing {
	larger := sharing{nodes: map[team]int{}}
	for name, nodes := range s.nodes {
		larger.nodes[name] = n * nodes
	}
	for _, j := range s.jobs {
		for range n {
			larger.jobs = append(larger.jobs, j)
			j.submit++
		}
	}
	return larger
}

// flags writes the workload's files. A team's nodes are its quota and its weight.
func (s sharing) flags(t testing.TB) []string {
	t.Helper()
	nodes, jobs := []byte("name,gpus,cpu,memory,product,rack\n"), []byte("name,queue,submit,duration,pods,gpus,runtime\n")
	var queues []byte
	var placed int
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		for i := range s.nodes[name] {
			nodes = fmt.Appendf(nodes, "%s-%d,%d,128,1Ti,H100,r%d\n", name, i, nodeGPUs, placed/cmp.Or(s.rack, rackNodes))
			placed++
		}
		queues = fmt.Appendf(queues, "---\n{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %q}, spec: {quota: {gpu: %d}, weight: %d}}\n",
			name, s.nodes[name]*nodeGPUs, s.nodes[name])
	}
	for i, j := range s.jobs {
		pods := nodesFor(float64(j.gpus))
		jobs = fmt.Appendf(jobs, "j%d,%s,%d,%d,%d,%d,", i, j.team, int(j.submit-s.jobs[0].submit), int(j.duration), pods, j.gpus/pods)
		if s.declare > 0 {
			jobs = fmt.Append(jobs, int(math.Ceil(s.declare*j.duration)))
		}
		jobs = append(jobs, '\n')
	}
	return []string{"--nodes", file(t, "nodes.csv", nodes), "--jobs", file(t, "jobs.csv", jobs), "--queues", file(t, "queues.yaml", queues), scatterCost, checkpointEvery}
}
