package trace

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// WriteNodes writes a nodes table. It has no column for devices, nor for what only a listing gives.
func WriteNodes(out io.Writer, fleet *Fleet) error {
	records := [][]string{{"name", "gpus", "cpu", "memory", "product"}}
	for _, level := range fleet.Levels {
		records[0] = append(records[0], asText(string(level)))
	}
	for i := range fleet.Nodes {
		node := &fleet.Nodes[i]
		record := []string{
			asText(string(node.Name)), strconv.Itoa(node.GPUs()), node.Allocatable.Cpu().String(), memoryCell(node.Allocatable.Memory()), asText(string(node.Product)),
		}
		for _, domain := range node.Domains {
			record = append(record, asText(domain))
		}
		records = append(records, record)
	}
	return csv.NewWriter(out).WriteAll(records)
}

// WriteJobs writes a jobs table, with a column for the user and for each key, if a job has one. A priority past the limit is cut to it.
func WriteJobs(out io.Writer, jobs []Job) error {
	used := slices.DeleteFunc(slices.Concat(textKeys, sizeKeys, flagKeys, timeKeys), func(key keys.Key) bool {
		return !slices.ContainsFunc(jobs, func(job Job) bool { return job.keyCell(key) != "" })
	})
	records := [][]string{{"name", "submit", "duration", "gpus", "pods", "cpu", "memory", "product", "priority"}}
	hasUsers := slices.ContainsFunc(jobs, func(job Job) bool { return job.User != "" })
	if hasUsers {
		records[0] = append(records[0], string(fieldUser))
	}
	for _, key := range used {
		records[0] = append(records[0], strings.TrimPrefix(string(key), keys.Prefix))
	}
	for i := range jobs {
		job := &jobs[i]
		products := make([]string, len(job.Products))
		for i, product := range job.Products {
			products[i] = string(product)
		}
		record := []string{
			asText(string(job.Name)), job.Submit.String(), job.Duration.String(), formatNumber(float64(job.GPUs) / float64(GPU)), strconv.Itoa(job.Pods),
			job.CPU.String(), memoryCell(&job.Memory), asText(strings.Join(products, "|")), strconv.Itoa(int(min(max(job.Priority, -maxPriority), maxPriority))),
		}
		if hasUsers {
			record = append(record, job.User.cell())
		}
		for _, key := range used {
			record = append(record, job.keyCell(key))
		}
		records = append(records, record)
	}
	return csv.NewWriter(out).WriteAll(records)
}

func (j *Job) keyCell(key keys.Key) string {
	if span, found := j.Times[key]; found {
		return span.String()
	}
	return asText(j.Settings[key])
}

// memoryCell leaves out an amount so small that a reader would take it for a mistake.
func memoryCell(memory *resource.Quantity) string {
	if memory.Value() < leastMemory {
		return "0"
	}
	return memory.String()
}
