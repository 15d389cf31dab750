package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// findObstacles marks the jobs that are certain never to start. It may miss some, such as those that taints keep out;
// those are submitted, and the scheduler says why they wait.
func (p *Plan) findObstacles() {
	type demand struct {
		shape, within string
		pods          int
	}
	known, products := map[demand]string{}, p.fleet.Products()
	for i := range p.jobs {
		job := &p.jobs[i]
		job.obstacle = p.misdescribed(job)
		if job.obstacle != "" {
			continue
		}
		if len(job.Products) > 0 && !slices.ContainsFunc(products, job.Accepts) {
			job.obstacle = fmt.Sprintf("no node has the product %s; the nodes have %s", joinProducts(job.Products), cmp.Or(joinProducts(products), "none"))
			continue
		}
		d := demand{podShape(job), job.Settings[keys.TopologyRequired], max(1, job.gang.Size-(job.gang.Pods-job.Pods))}
		if _, found := known[d]; !found {
			known[d] = ""
			switch room := p.room(job, d.within, d.pods); {
			case room >= d.pods:
			case d.within == "":
				known[d] = fmt.Sprintf("it needs %s of %s; the empty fleet has room for %d", explain.Count(d.pods, "pod"), d.shape, room)
			default:
				known[d] = fmt.Sprintf("it needs %s of %s under one %s; the best has room for %d", explain.Count(d.pods, "pod"), d.shape, d.within, room)
			}
		}
		job.obstacle = known[d]
	}
}

func (p *Plan) misdescribed(job *plannedJob) string {
	if job.gang.Size > job.gang.Pods {
		return fmt.Sprintf("its gang-size is %d, and its gang has %s", job.gang.Size, explain.Count(job.gang.Pods, "pod"))
	}
	for _, key := range trace.LevelKeys {
		for _, level := range trace.List(job.Settings[key]) {
			label := p.levels.Resolve(level)
			if !slices.ContainsFunc(p.nodes, func(node *v1.Node) bool { return node.Labels[label] != "" }) {
				return fmt.Sprintf("its %s is %q, which is neither a level nor a label of any node", strings.TrimPrefix(string(key), keys.Prefix), level)
			}
		}
	}
	return ""
}

// room counts how many of a job's pods the empty fleet holds within one domain of a level, and stops at enough.
func (p *Plan) room(job *plannedJob, level string, enough int) (best int) {
	label, requests, byDomain := p.levels.Resolve(level), objects.Requests(job.Job), map[string]int{}
	delete(requests, trace.ResourceGPU)
	for i, node := range p.nodes {
		domain := p.domain(node, label)
		if !job.Accepts(p.fleet.Nodes[i].Product) || level != "" && domain == "" {
			continue
		}
		fit := node.Status.Allocatable.Pods().Value()
		if job.GPUs > 0 {
			fit = min(fit, int64(job.podsOn(p.machines[i])))
		}
		for name, wanted := range requests {
			present := node.Status.Allocatable[name]
			fit = min(fit, present.MilliValue()/wanted.MilliValue())
		}
		byDomain[domain] += int(fit)
		best = max(best, byDomain[domain])
		if best >= enough {
			break
		}
	}
	return best
}

// domain names a node's place under a label, by its full path if the label is a level, since rack names repeat.
func (p *Plan) domain(node *v1.Node, label string) string {
	if node.Labels[label] == "" {
		return ""
	}
	var path strings.Builder
	for _, level := range p.levels {
		path.WriteString("/" + node.Labels[level.Label])
		if level.Label == label {
			return path.String()
		}
	}
	return node.Labels[label]
}

func podShape(job *plannedJob) string {
	parts := []string{explain.Count(job.GPUs.Devices(), "GPU")}
	if job.Share {
		parts[0] = fmt.Sprintf("%g of a GPU", float64(job.GPUs)/float64(trace.GPU))
	}
	if len(job.Products) > 0 {
		parts[0] += " (" + joinProducts(job.Products) + ")"
	}
	if !job.CPU.IsZero() {
		parts = append(parts, "cpu "+job.CPU.String())
	}
	if !job.Memory.IsZero() {
		parts = append(parts, "memory "+job.Memory.String())
	}
	return strings.Join(parts, ", ")
}
