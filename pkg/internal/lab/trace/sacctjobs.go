package trace

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// jobs settles what takes more than one row to know, and says what was left out or assumed.
func (sr *sacctReader) jobs() (jobs []Job, notes []string) {
	slices.SortStableFunc(sr.runs, func(a, b run) int { return cmp.Compare(a.Submit, b.Submit) })
	var unfinished, uneven, again, gpuless int
	seen, gangs, unknownTypes := map[JobName]int{}, map[string][]*Job{}, sets.New[string]()
	jobs = make([]Job, len(sr.runs))
	for i, r := range sr.runs {
		if r.Duration == Forever {
			r.Duration = sr.clock.latest - r.start
		}
		// Slurm lets a job run a little past its limit, which is no reason to evict it here.
		if limit, found := r.Times[keys.Runtime]; found {
			r.Times[keys.Runtime] = max(limit, r.Duration)
		}
		var suffix string
		seen[r.Name]++
		if seen[r.Name] > 1 {
			suffix = "#" + strconv.Itoa(seen[r.Name])
			again++
		}
		r.Name += JobName(suffix)
		jobs[i] = r.Job
		if r.leader != "" {
			name := r.leader + "+" + suffix
			gangs[name] = append(gangs[name], &jobs[i])
		}
		if r.unfinished {
			unfinished++
		}
		if r.uneven {
			uneven++
		}
		if r.GPUs == 0 && r.leader == "" {
			gpuless++
		}
		for _, kind := range r.types {
			if r.Products == nil && len(sr.types.fleet) > 0 {
				unknownTypes.Insert(strconv.Quote(string(kind)))
			}
		}
	}
	for name, components := range gangs {
		joinComponents(name, components)
	}
	countFromFirst(jobs)

	note := func(count int, text string) {
		if count > 0 {
			notes = append(notes, fmt.Sprintf("%s: %d.", text, count))
		}
	}
	notes = append(notes, fmt.Sprintf("jobs read from sacct: %d.", len(jobs)))
	note(sr.steps, "left out as steps, which run within their jobs")
	note(sr.idle, "left out because they never started, or ran for under a second")
	note(sr.repeats, "left out as repeats of other rows")
	note(sr.shards, "left out because they use shards or MPS, whose part of a GPU sacct does not give")
	note(unfinished, "still running, and given the time that they had run")
	note(again, "later runs under one ID, each taken as a job")
	note(uneven, "given smaller pods, since their GPUs do not divide evenly among their nodes")
	if gpuless > 0 && gpuless == len(jobs) {
		notes = append(notes, "no job has GPUs. Slurm counts them only if AccountingStorageTRES lists gres/gpu.")
	} else {
		note(gpuless, "without GPUs, and run on these nodes too unless sacct -r keeps to the GPU partitions")
	}
	if len(unknownTypes) > 0 {
		notes = append(notes, "no node's product matches these GPU types, so their jobs take any: "+few(sets.List(unknownTypes))+".")
	}
	if renamed := renameQueues(jobs); renamed != nil {
		notes = append(notes, "renamed to suit a Queue: "+few(renamed)+".")
	}
	clusters := sets.New[string]()
	for id := range sr.at {
		clusters.Insert(id.cluster)
	}
	if len(clusters) > 1 {
		note(len(clusters), "clusters whose jobs all run on these nodes, unless sacct -M keeps to one")
	}
	return jobs, notes
}

// few lists the first of some words.
func few(words []string) string {
	const most = 10
	if len(words) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:most], ", "), len(words)-most)
	}
	return strings.Join(words, ", ")
}

// joinComponents makes a gang of a heterogeneous job. Its members must agree on a queue and a runtime.
func joinComponents(name string, components []*Job) {
	settings, longest := map[keys.Key]string{keys.Gang: name}, Seconds(0)
	maps.Copy(settings, components[0].Settings)
	for _, job := range components {
		longest = max(longest, cmp.Or(job.Times[keys.Runtime], Forever))
	}
	for _, job := range components {
		job.Settings, job.Times = settings, nil
		if longest != Forever {
			job.Times = map[keys.Key]Seconds{keys.Runtime: longest}
		}
	}
}

var notInQueueNames = regexp.MustCompile(`[^a-z0-9]+`)

// renameQueues gives each account a name that a queues file can declare, unless that would merge two of them.
func renameQueues(jobs []Job) (renamed []string) {
	names := map[string]string{}
	for i := range jobs {
		names[jobs[i].Settings[keys.Queue]] = ""
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		clean := strings.Trim(notInQueueNames.ReplaceAllString(strings.ToLower(name), "-"), "-")
		if _, taken := names[clean]; !taken && len(validation.IsDNS1123Subdomain(name)) > 0 && len(validation.IsDNS1123Subdomain(clean)) == 0 {
			names[name], names[clean], renamed = clean, "", append(renamed, fmt.Sprintf("%q to %s", name, clean))
		}
	}
	for i := range jobs {
		if clean := names[jobs[i].Settings[keys.Queue]]; clean != "" {
			jobs[i].Settings[keys.Queue] = clean
		}
	}
	return renamed
}
