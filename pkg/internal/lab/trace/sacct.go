package trace

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// sacctCommand prints all that is read here, and no free text. Unix times do not jump with summer time.
const sacctCommand = "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S now-30days -o JobID,User,Account,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES,ReqTRES"

const sacctAdvice = "export the history with: " + sacctCommand

// The columns of sacct, as it spells them. Submit is fieldSubmit, and User is fieldUser.
const (
	sacctID           field = "JobID"
	sacctIDRaw        field = "JobIDRaw"
	sacctCluster      field = "Cluster"
	sacctAccount      field = "Account"
	sacctPartition    field = "Partition"
	sacctState        field = "State"
	sacctEligible     field = "Eligible"
	sacctStart        field = "Start"
	sacctEnd          field = "End"
	sacctElapsed      field = "Elapsed"
	sacctElapsedRaw   field = "ElapsedRaw"
	sacctTimelimit    field = "Timelimit"
	sacctTimelimitRaw field = "TimelimitRaw"
	sacctAllocTRES    field = "AllocTRES"
	sacctReqTRES      field = "ReqTRES"
	sacctAllocGRES    field = "AllocGRES"
	sacctReqGRES      field = "ReqGRES"
	sacctNNodes       field = "NNodes"
	sacctAllocNodes   field = "AllocNodes"
	sacctReqNodes     field = "ReqNodes"
	sacctAllocCPUs    field = "AllocCPUS"
	sacctNCPUs        field = "NCPUS"
	sacctReqCPUs      field = "ReqCPUS"
	sacctReqMem       field = "ReqMem"
)

// The columns that can say the same thing, the best first.
var (
	sacctIDs       = []field{sacctID, sacctIDRaw}
	sacctArrivals  = []field{fieldSubmit, sacctEligible}
	sacctTimes     = []field{fieldSubmit, sacctEligible, sacctStart, sacctEnd}
	sacctResources = []field{sacctAllocTRES, sacctAllocGRES, sacctReqTRES, sacctReqGRES}
	sacctNodes     = []field{sacctNNodes, sacctAllocNodes, sacctReqNodes}
	sacctCPUs      = []field{sacctAllocCPUs, sacctNCPUs, sacctReqCPUs}
)

// wordStart finds where a header such as JobIDRaw has its spaces, once someone has tidied it.
var wordStart = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

var sacctSchema = func() schema {
	s := schema{fields: map[string]field{}, required: func(func(field) bool) []field { return nil }}
	for _, f := range slices.Concat(sacctIDs, sacctTimes, sacctResources, sacctNodes, sacctCPUs, []field{
		fieldUser, sacctCluster, sacctAccount, sacctPartition, sacctState, sacctElapsed, sacctElapsedRaw, sacctTimelimit, sacctTimelimitRaw, sacctReqMem,
	}) {
		s.fields[foldHeader(string(f))], s.fields[foldHeader(wordStart.ReplaceAllString(string(f), "$1$3 $2$4"))] = f, f
	}
	return s
}()

// isSacct tells sacct's header from that of a jobs table with a column missing.
func isSacct(t *table) bool {
	slurms, ours := false, false
	for _, header := range t.headers {
		name := foldHeader(header)
		slurms = slurms || slices.Contains(slices.Concat(sacctIDs, sacctResources), sacctSchema.fields[name])
		ours = ours || jobSchema.fields[name] == fieldDuration || jobSchema.fields[name] == fieldGPUs
	}
	return slurms && !ours
}

var (
	sacctRuler    = regexp.MustCompile(`(?m)^.*\bJobID.*\n-+( -+)+ *$`)
	sacctHeadless = regexp.MustCompile(`\A\d+[^|\n]*\|.*\b(cpu=\d|COMPLETED|FAILED|CANCELLED|RUNNING|TIMEOUT)`)
)

// unparsableSacct explains the forms of sacct's output that cannot be read, and is nil for any other text.
func unparsableSacct(file, text string) error {
	switch head := text[:min(len(text), 1<<16)]; {
	case sacctRuler.MatchString(head):
		return &Error{File: file, Err: fmt.Errorf("looks like sacct's output without -P, which cuts cells short; %s", sacctAdvice)}
	case sacctHeadless.MatchString(head):
		return &Error{File: file, Err: fmt.Errorf("looks like sacct's output with -n, which leaves out the header; %s", sacctAdvice)}
	}
	return nil
}

func bindSacct(t *table) error {
	if err := t.bind(sacctSchema); err != nil {
		return err
	}
	var missing []string
	for _, need := range []struct {
		name string
		met  bool
	}{
		{"JobID", slices.ContainsFunc(sacctIDs, t.has)},
		{"Submit", slices.ContainsFunc(sacctArrivals, t.has)},
		{"Elapsed", t.has(sacctElapsed) || t.has(sacctElapsedRaw) || t.has(sacctStart) && t.has(sacctEnd)},
		{"AllocTRES", slices.ContainsFunc(sacctResources, t.has)},
	} {
		if !need.met {
			missing = append(missing, need.name)
		}
	}
	if missing != nil {
		return t.headerError("", fmt.Errorf("this output of sacct lacks %s; %s", strings.Join(missing, ", "), sacctAdvice))
	}
	// sacct never leaves these empty, so a row without one has been cut short.
	for _, f := range slices.Concat(sacctIDs, sacctTimes, []field{sacctElapsed, sacctElapsedRaw}) {
		if t.has(f) {
			t.width = max(t.width, t.columns[f]+1)
		}
	}
	// Any other form has been through a spreadsheet.
	if t.separator == '|' && !t.quoted {
		t.rows = t.barredRows
	}
	return nil
}

// sacctJobID matches a job, an array's task or its pending tasks, a component of a heterogeneous job, and a step of any.
var sacctJobID = regexp.MustCompile(`^(\d+)(?:_\d+|_\[.*|(\+\d+))?(\..+)?$`)

// run is one row's job. A requeued job has a row for each run.
type run struct {
	Job
	// leader is set on a component of a heterogeneous job.
	leader string
	start  Seconds
	// unfinished is set if the job was running when sacct was. Duration is then Forever if the row does not give it.
	unfinished bool
	uneven     bool
	types      []gpuType
}

// runID is equal for the rows that two overlapping exports have of one run.
type runID struct {
	cluster, job  string
	submit, start Seconds
}

type sacctReader struct {
	clock sacctClock
	sizes nodeSizes
	types *typeMatcher

	runs []run
	at   map[runID]int

	steps, idle, repeats, shards int
}

func readSacct(t *table, fleet *Fleet) (*Workload, error) {
	if err := bindSacct(t); err != nil {
		return nil, err
	}
	sr := sacctReader{sizes: newNodeSizes(fleet), types: newTypeMatcher(fleet), at: map[runID]int{}}
	sr.clock.learn(t)
	// Steps do not count toward the limit on jobs.
	if err := t.each(math.MaxInt, sr.read); err != nil {
		return nil, err
	}
	workload := &Workload{Ignored: t.ignored(), FromSlurm: true}
	var notes []string
	workload.Jobs, notes = sr.jobs()
	for _, note := range notes {
		workload.Warnings = append(workload.Warnings, t.file+": "+note)
	}
	return workload, nil
}

// first returns the first of the fields whose cell is filled, or else the first that the table has.
func (r *row) first(fields []field) field {
	at := slices.IndexFunc(fields, func(f field) bool { return r.text(f) != "" })
	if at < 0 {
		at = slices.IndexFunc(fields, r.table.has)
	}
	return fields[max(at, 0)]
}

func (sr *sacctReader) read(r *row) {
	idField := r.first(sacctIDs)
	id := sacctJobID.FindStringSubmatch(r.text(idField))
	if id == nil {
		r.refuse(idField, "is not a job's ID, such as 123, 123_4, 123+1 or 123.batch")
		return
	}
	if id[3] != "" {
		sr.steps++
		return
	}
	job := run{Job: Job{Name: JobName(id[0]), User: r.user()}}
	if id[2] != "" {
		job.leader = id[1]
	}
	submit, ran := sr.clock.read(r, &job)
	if !ran {
		sr.idle++
		return
	}
	use := readUsage(r)
	if use.gpus == 0 && use.shared {
		sr.shards++
		return
	}
	sr.shape(r, &job, use)
	// To Slurm, letter case tells partitions apart, and not accounts.
	if queue := cmp.Or(strings.ToLower(r.text(sacctAccount)), r.text(sacctPartition)); queue != "" {
		job.Settings = map[keys.Key]string{keys.Queue: queue}
	}
	key := runID{r.text(sacctCluster), id[0], submit, job.start}
	if at, found := sr.at[key]; found {
		sr.repeats++
		if earlier := &sr.runs[at]; !job.unfinished && earlier.unfinished || job.unfinished == earlier.unfinished && job.Duration > earlier.Duration {
			*earlier = job
		}
		return
	}
	if len(sr.runs) == MaxJobs {
		r.failAt("", fmt.Errorf("more jobs than the limit of %d", MaxJobs))
	}
	sr.at[key], sr.runs = len(sr.runs), append(sr.runs, job)
}

// shape gives a job a pod for each node. sacct has only totals, so where whole GPUs do not divide evenly, the job has
// the fewest smaller pods that add up to them: to round up would add demand that never was.
func (sr *sacctReader) shape(r *row, job *run, use usage) {
	job.GPUs, job.CPU, job.Memory, job.types = use.gpus.Askable(), use.cpu, use.memory, use.types
	job.Products = sr.types.products(use.types)
	switch pods, gpus := use.nodes, int(use.gpus/GPU); {
	case pods == 0:
		sr.sizes.split(&job.Job)
	case gpus == 0 || use.gpus%GPU != 0:
		job.divide(pods, (use.gpus / MilliGPUs(pods)).Askable())
	default:
		for pods = min(pods, gpus); gpus%pods != 0; {
			pods++
		}
		job.uneven = pods != use.nodes
		job.divide(pods, use.gpus/MilliGPUs(pods))
	}
	if job.Pods > keys.MaxGangSize {
		r.refuse(r.first(sacctResources), fmt.Sprintf("takes %d pods; the limit is %d", job.Pods, keys.MaxGangSize))
	}
}
