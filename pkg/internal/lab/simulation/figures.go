package simulation

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// LargeGPUs is the least that a large job has.
const LargeGPUs = 32

// Figures sum an outcome up. One that the trace gives no ground for is nil. docs/tasks/simulate.md defines them.
type Figures struct {
	Nodes int `json:"nodes"`
	GPUs  int `json:"gpus"`

	Jobs     int `json:"jobs"`
	Finished int `json:"finished"`
	Running  int `json:"running"`
	Dropped  int `json:"dropped"`
	// Stuck are the jobs that are left waiting, with the scheduler's reason.
	Stuck []Stuck `json:"stuck"`

	// PeakAllocation and the others are percentages.
	PeakAllocation  *float64 `json:"peakAllocation"`
	Goodput         *float64 `json:"goodput"`
	Tight           *float64 `json:"tight"`
	EvictionsPer100 *float64 `json:"evictionsPer100"`

	MeanDelayH      *float64           `json:"meanDelayH"`
	LargeMeanDelayH *float64           `json:"largeMeanDelayH"`
	TeamDelayH      map[string]float64 `json:"teamDelayH"`
	// TeamFinished and TeamStuck have every queue that a job names. A delay says little where few jobs finished.
	TeamFinished map[string]int `json:"teamFinished"`
	TeamStuck    map[string]int `json:"teamStuck"`
	// WaitH is over the jobs that started.
	WaitH *Percentiles `json:"waitH"`

	// Faults counts those of the nodes, and Interrupted the jobs that lost a run to any.
	Faults      int `json:"faults"`
	Interrupted int `json:"interrupted"`
	// LargeProductive is the percentage of large jobs' time, from first start to finish, that their own work took. It is nil without Scenario.Faults.
	LargeProductive *float64 `json:"largeProductive"`

	// Estimates is nil unless the scenario asks for them.
	Estimates *Accuracy `json:"estimates,omitempty"`
	// Plan is for the caller to add.
	Plan *Plan `json:"plan,omitempty"`
}

// Percentiles are by nearest rank.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

const hour = 3600

// sortedWaits has one for each job that started.
func sortedWaits(o *Outcome) []trace.Seconds {
	waits := make([]trace.Seconds, 0, len(o.Results))
	for i := range o.Results {
		if o.Results[i].Start != trace.Forever {
			waits = append(waits, o.Results[i].Waited)
		}
	}
	slices.Sort(waits)
	return waits
}

// rank is how many of count values a percentile covers.
func rank(percent float64, count int) int {
	return max(1, int(math.Ceil(percent*float64(count)/100-1e-9)))
}

func percentiles(sorted []trace.Seconds) *Percentiles {
	if len(sorted) == 0 {
		return nil
	}
	at := func(percent float64) float64 { return float64(sorted[rank(percent, len(sorted))-1]) / hour }
	return &Percentiles{at(50), at(90), at(95), at(99), at(100)}
}

// Stuck is a job that never got all its pods to run.
type Stuck struct {
	Job    trace.JobName `json:"job"`
	Reason string        `json:"reason"`
}

// ratio is a sum over another.
type ratio struct{ part, whole float64 }

func (r *ratio) add(part, whole float64) { r.part, r.whole = r.part+part, r.whole+whole }

func (r ratio) times(factor float64) *float64 {
	if r.whole == 0 {
		return nil
	}
	return new(factor * r.part / r.whole)
}

// change is a step in an amount.
type change[Amount ~int64] struct {
	at trace.Seconds
	by Amount
}

// levels calls back with each level of a sum of changes and how long it lasts. At one moment, falls come before rises.
func levels[Amount ~int64](changes []change[Amount], visit func(sum Amount, lasts trace.Seconds)) {
	slices.SortFunc(changes, func(a, b change[Amount]) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	var sum Amount
	for i := 0; i+1 < len(changes) && changes[i].at != trace.Forever; i++ {
		sum += changes[i].by
		visit(sum, changes[i+1].at-changes[i].at)
	}
}

func size(job *trace.Job) trace.MilliGPUs { return job.GPUs * trace.MilliGPUs(job.Pods) }

// Measure works the figures out.
func Measure(s Scenario, o *Outcome) Figures {
	f := Figures{Nodes: len(s.Fleet.Nodes), GPUs: s.Fleet.GPUs(), Jobs: len(s.Jobs), Stuck: []Stuck{}, TeamDelayH: map[string]float64{}}
	f.TeamFinished, f.TeamStuck = map[string]int{}, map[string]int{}
	var delay, large, productive, evictions, goodput ratio
	wanted := make([]change[trace.MilliGPUs], 0, 2*len(s.Jobs))
	teams := map[string]ratio{}
	for i, result := range o.Results {
		job := &s.Jobs[i]
		queue := teamOf(job)
		if _, listed := f.TeamFinished[queue]; !listed {
			f.TeamFinished[queue], f.TeamStuck[queue] = 0, 0
		}
		f.Interrupted += min(result.Interruptions, 1)
		evictions.add(float64(result.Evictions), 1)
		switch {
		case result.Dropped:
			f.Dropped++
		case result.Obstacle != "":
			f.Stuck = append(f.Stuck, Stuck{job.Name, result.Obstacle})
			f.TeamStuck[queue]++
		case result.End == trace.Forever:
			f.Running++
		default:
			f.Finished++
			f.TeamFinished[queue]++
			hours := float64(max(0, result.End-job.Submit-job.Duration)) / hour
			team := teams[queue]
			team.add(hours, 1)
			teams[queue] = team
			if size(job) >= LargeGPUs*trace.GPU {
				large.add(hours, 1)
				productive.add(float64(size(job))*float64(job.Duration), float64(size(job))*float64(result.End-result.Start))
			}
			delay.add(hours, 1)
			goodput.add(float64(size(job))*float64(job.Duration), 0)
			wanted = append(wanted, change[trace.MilliGPUs]{job.Submit, size(job)}, change[trace.MilliGPUs]{result.End, -size(job)})
		}
	}
	capacity := trace.MilliGPUs(f.GPUs) * trace.GPU
	levels(wanted, func(gpus trace.MilliGPUs, lasts trace.Seconds) {
		goodput.add(0, float64(min(gpus, capacity))*float64(lasts))
	})
	for queue, team := range teams {
		f.TeamDelayH[queue] = *team.times(1)
	}
	f.MeanDelayH, f.LargeMeanDelayH, f.EvictionsPer100, f.Goodput = delay.times(1), large.times(1), evictions.times(100), goodput.times(100)
	peak, _ := GPU.allocation(s, o)
	f.PeakAllocation, f.Tight = ratio{peak, float64(capacity)}.times(100), tightness(s, o).times(100)
	f.WaitH, f.Faults, f.Estimates = percentiles(sortedWaits(o)), o.faults, measureAccuracy(s, o)
	if s.Faults.given() {
		f.LargeProductive = productive.times(100)
	}
	return f
}

// tightness weighs each run on several nodes by its GPU time.
func tightness(s Scenario, o *Outcome) (tight ratio) {
	if len(s.Fleet.Levels) == 0 {
		return tight
	}
	leaves, placements := newLeaves(s.Fleet), o.Placements
	// The pods of one run stand together.
	for first, next := 0, 0; first < len(placements); first = next {
		p, job := placements[first], &s.Jobs[o.placed[first]]
		var nodes []trace.NodeName
		for ; next < len(placements) && placements[next].Job == p.Job && placements[next].Start == p.Start; next++ {
			nodes = append(nodes, placements[next].Node)
		}
		if p.End == trace.Forever || !slices.ContainsFunc(nodes, func(name trace.NodeName) bool { return name != p.Node }) {
			continue
		}
		weight := float64(len(nodes)) * float64(job.GPUs) * float64(p.End-p.Start)
		tight.add(0, weight)
		if !leaves.scattered(job, nodes) {
			tight.add(weight, 0)
		}
	}
	return tight
}
