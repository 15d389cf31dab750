package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Workload is the contents of a jobs file.
type Workload struct {
	// Jobs are in order of submission, then of their rows.
	Jobs []Job
	// Ignored lists the headers of the columns that mean nothing here.
	Ignored []string
	// Warnings say which reading was taken where the file allows another, and which rows were left out.
	Warnings []string
	// FromSlurm is set if the jobs' runtimes were hard limits where they ran.
	FromSlurm bool
}

// Job is a set of alike pods. GPUs, CPU and Memory are for each pod.
type Job struct {
	Name     JobName
	Submit   Seconds
	Duration Seconds
	Pods     int
	GPUs     MilliGPUs
	CPU      resource.Quantity
	Memory   resource.Quantity
	// Products are the GPU models that it accepts. None means any.
	Products []Product
	Priority int32
	// User is who submitted it, if that is known.
	User UserName
	// Settings holds the cells of the columns that name a pod key, except for those in Times.
	Settings map[keys.Key]string
	// Times holds the keys whose values are on the trace's clock.
	Times map[keys.Key]Seconds
}

// Accepts reports whether the job may run on a GPU model.
func (j *Job) Accepts(product Product) bool {
	return len(j.Products) == 0 || slices.Contains(j.Products, product)
}

const (
	fieldSubmit   field = "submit"
	fieldDuration field = "duration"
	fieldPods     field = "pods"
	fieldPriority field = "priority"
	fieldUser     field = "user"

	// Alibaba's openb lists give a share in a column of its own, and times in place of a duration.
	fieldGPUMilli  field = "gpu_milli"
	fieldScheduled field = "scheduled_time"
	fieldDeleted   field = "deletion_time"

	// The Philly extract has no names, and calls a team a cluster. Its gpu_time column identifies it.
	fieldGPUTime field = "gpu_time"
	fieldCluster field = "cluster"
)

const (
	// maxPriority is the highest that Kubernetes lets a user's PriorityClass have.
	maxPriority = 1_000_000_000
	// A spreadsheet that loses a column's format writes the dates from 2000 to 2100 as numbers in this range.
	firstSerialDay, lastSerialDay = 36526, 73051
)

// The pod keys that a column may name, by the type of their values.
var (
	textKeys = []keys.Key{
		keys.Queue, keys.Gang, keys.Role, keys.TopologyRequired, keys.TopologyPreferred, keys.SegmentTopology, keys.GPULinks,
		keys.RoleTopologyRequired, keys.RoleTopologyPreferred, keys.TopologySplit,
	}
	sizeKeys = []keys.Key{keys.GangSize, keys.RoleSize, keys.SegmentSize}
	flagKeys = []keys.Key{keys.Preemptible, keys.TopologyExempt}
	timeKeys = []keys.Key{keys.Runtime, keys.CheckpointTimeout, keys.TimeLimit}
)

var jobSchema = func() schema {
	fields := map[string]field{
		"name": fieldName, "job_id": fieldName,
		"submit": fieldSubmit, "submission_time": fieldSubmit, "timestamp": fieldSubmit, "creation_time": fieldSubmit,
		"duration": fieldDuration, "scheduled_time": fieldScheduled, "deletion_time": fieldDeleted,
		"gpus": fieldGPUs, "gpu": fieldGPUs, "num_gpu": fieldGPUs, "num_gpus": fieldGPUs, "gpu_milli": fieldGPUMilli,
		"cpu": fieldCPU, "cpus": fieldCPU, "cpu_milli": fieldCPUMilli,
		"memory": fieldMemory, "memory_mib": fieldMemoryMiB,
		"product": fieldProduct, "gpu_spec": fieldProduct,
		"pods": fieldPods, "priority": fieldPriority, "user": fieldUser,
		"gpu_time": fieldGPUTime, "cluster": fieldCluster,
	}
	for _, key := range slices.Concat(textKeys, sizeKeys, flagKeys, timeKeys) {
		fields[foldHeader(string(key))] = field(key)
	}
	required := func(has func(field) bool) []field {
		switch {
		case has(fieldGPUMilli):
			return []field{fieldName, fieldGPUs}
		case has(fieldGPUTime):
			return []field{fieldSubmit, fieldDuration, fieldGPUs}
		}
		return []field{fieldName, fieldSubmit, fieldDuration, fieldGPUs}
	}
	return schema{fields: fields, required: required, example: "name,submit,duration,gpus"}
}()

// LoadJobs reads the jobs file at a path, and prints the warnings on standard error.
func LoadJobs(path string, fleet *Fleet) (*Workload, error) {
	workload, err := load(path, func(file string, in io.Reader) (*Workload, error) { return ReadJobs(file, in, fleet) })
	if err != nil {
		return nil, err
	}
	warn(workload.Warnings)
	return workload, nil
}

// ReadJobs reads a jobs table, or the output of Slurm's sacct. file names it in errors. The fleet decides how a job with no pod count is split.
func ReadJobs(file string, in io.Reader, fleet *Fleet) (*Workload, error) {
	text, err := readText(file, in, textLimits{maxBytes: MaxFileBytes})
	if err != nil {
		return nil, err
	}
	t, err := openTable(file, text, jobSchema)
	if err != nil {
		if accounting := findHeader(file, text, sacctSchema); isSacct(accounting) {
			return readSacct(accounting, fleet)
		}
		return nil, cmp.Or(unparsableSacct(file, text), err)
	}
	err = t.checkCount(MaxJobs)
	if err != nil {
		return nil, err
	}
	workload := &Workload{Ignored: t.ignored()}
	reader := jobReader{names: map[string]int{}, sizes: newNodeSizes(fleet), levels: newLevelNames(fleet), products: fleet.Products()}
	if err := t.each(MaxJobs, func(r *row) { workload.Jobs = append(workload.Jobs, reader.read(r)) }); err != nil {
		return nil, err
	}
	sortJobs(workload.Jobs)
	// Such numbers are also sound as seconds, so they cannot be refused.
	if jobs := workload.Jobs; !reader.dated && len(jobs) > 1 && firstSerialDay < jobs[0].Submit && jobs[len(jobs)-1].Submit < lastSerialDay {
		workload.Warnings = append(workload.Warnings, fmt.Sprintf(
			"%s: column %q is read as seconds. If it is a spreadsheet's count of days, format it as a date and time.", file, t.header(t.columns[fieldSubmit])))
	}
	if reader.dated {
		countFromFirst(workload.Jobs)
	}
	return workload, nil
}

func sortJobs(jobs []Job) {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) })
}

// countFromFirst turns the Unix times of sorted jobs into the trace's clock.
func countFromFirst(jobs []Job) {
	for i := range slices.Backward(jobs) {
		jobs[i].Submit = Seconds(math.Round(float64(jobs[i].Submit-jobs[0].Submit)*1000) / 1000)
	}
}

// jobReader holds what one row's reading needs from the rows before it.
type jobReader struct {
	count int
	names map[string]int
	sizes nodeSizes
	dates dateParser
	dated bool

	levels   levelNames
	products []Product
}

func (jr *jobReader) read(r *row) Job {
	jr.count++
	job := Job{Name: JobName("job-" + strconv.Itoa(jr.count))}
	if r.table.has(fieldName) {
		job.Name = JobName(r.unique(fieldName, jr.names))
	}
	job.Submit = jr.submit(r)
	job.Duration = readDuration(r, job.Submit)
	job.GPUs, job.CPU, job.Memory = readGPUs(r), r.cpu(), r.memory()
	job.Priority = int32(r.integer(fieldPriority, -maxPriority, maxPriority, 0))
	job.User = r.user()
	for product := range strings.SplitSeq(r.text(fieldProduct), "|") {
		product = strings.TrimSpace(product)
		if product != "" {
			job.Products = append(job.Products, jr.spellings(product)...)
		}
	}
	job.Pods = r.integer(fieldPods, 1, keys.MaxGangSize, 0)
	if job.Pods == 0 {
		jr.sizes.split(&job)
		if job.Pods > keys.MaxGangSize {
			r.refuse(fieldGPUs, fmt.Sprintf("takes %d pods; the limit is %d", job.Pods, keys.MaxGangSize))
		}
	}
	job.Settings, job.Times = readSettings(r)
	jr.levels.check(r)
	return job
}

// spellings gives a product as the nodes spell it, since a node selector minds letter case.
func (jr *jobReader) spellings(name string) (found []Product) {
	for _, product := range jr.products {
		if strings.EqualFold(name, string(product)) {
			found = append(found, product)
		}
	}
	if found == nil {
		return []Product{Product(name)}
	}
	return found
}

// submit gives a date as Unix time. The first row decides whether the column holds dates or seconds.
func (jr *jobReader) submit(r *row) Seconds {
	if !r.table.has(fieldSubmit) {
		return 0
	}
	r.require(fieldSubmit)
	if jr.count == 1 {
		value, err := parseNumber(r.text(fieldSubmit), r.table.separator)
		jr.dated = errors.Is(err, errNotNumber)
		if jr.dated {
			// The reading proper meets the same faults, and reports them in the order of their lines.
			_ = r.table.each(MaxJobs, func(r *row) { jr.dates.learn(r.text(fieldSubmit), r.line) })
		}
		if r.table.has(fieldGPUTime) && firstSerialDay < value && value < lastSerialDay {
			r.refuse(fieldSubmit, "looks like a spreadsheet's count of days; format the column as a date and time")
		}
	}
	if !jr.dated {
		return r.seconds(fieldSubmit, 0)
	}
	date, err := jr.dates.parse(r.text(fieldSubmit))
	if errors.Is(err, errNotTime) && jr.count > 1 {
		r.refuse(fieldSubmit, "is not a date, as the first row's is")
	} else if err != nil {
		r.refuse(fieldSubmit, err.Error())
	}
	return Seconds(date.UnixMilli()) / 1000
}

func readDuration(r *row, submit Seconds) Seconds {
	if r.table.has(fieldDuration) {
		return r.span(fieldDuration)
	}
	duration := r.seconds(fieldDeleted, Forever) - r.seconds(fieldScheduled, submit)
	if duration < 0 {
		r.refuse(fieldDeleted, "is before the job's start")
	}
	return duration
}

func readGPUs(r *row) MilliGPUs {
	r.require(fieldGPUs)
	gpus := r.number(fieldGPUs, 0, keys.MaxGangSize*MaxNodeGPUs, 0)
	if gpus > 1 && gpus != math.Trunc(gpus) {
		r.refuse(fieldGPUs, "is neither a whole number nor a share below 1")
	}
	if gpus == 1 {
		return MilliGPUs(r.integer(fieldGPUMilli, 1, int(GPU), int(GPU)))
	}
	if gpus > 0 {
		return max(1, MilliGPUs(math.Round(gpus*float64(GPU))))
	}
	return 0
}

func readSettings(r *row) (settings map[keys.Key]string, times map[keys.Key]Seconds) {
	set := func(key keys.Key, value string) {
		if value == "" {
			return
		}
		if settings == nil {
			settings = map[keys.Key]string{}
		}
		settings[key] = value
	}
	if r.table.has(fieldGPUTime) {
		set(keys.Queue, r.text(fieldCluster))
	}
	for _, key := range textKeys {
		set(key, r.text(field(key)))
	}
	for _, key := range sizeKeys {
		if key == keys.SegmentSize && strings.Contains(r.text(fieldSegmentTopology)+r.text(field(key)), ",") {
			set(key, r.segmentSizes())
		} else if size := r.integer(field(key), 1, keys.MaxGangSize, 0); size > 0 {
			set(key, strconv.Itoa(size))
		}
	}
	for _, key := range flagKeys {
		value := strings.ToLower(r.text(field(key)))
		if value != "" && value != "true" && value != "false" {
			r.refuse(field(key), "is neither true nor false")
		}
		set(key, value)
	}
	for _, key := range timeKeys {
		value := r.span(field(key))
		if key == keys.TimeLimit && value < 1 {
			r.refuse(field(key), "is under a second; leave it empty for the queue's default")
		}
		if value != Forever {
			if times == nil {
				times = map[keys.Key]Seconds{}
			}
			times[key] = value
		}
	}
	return settings, times
}
