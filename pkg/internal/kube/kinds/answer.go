package kinds

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// answer is what one entry makes of a pod.
type answer struct {
	match
	// fault is what the entry objects to, and failure why it could not be evaluated.
	fault, failure error
	warnings       []string
	keys           map[keys.Key]string
	subgroups      []workload.Subgroup
	priority       *int32
	neverPreempts  bool
	// The rest counts only if gang is set.
	gang           string
	role           workload.Role
	roster         *workload.Roster
	rank           workload.Rank
	series         workload.Series
	segmentSize    workload.SegmentSize
	ranked, staged bool
	replica        workload.Replica
	roleMarks      map[string]map[string]string
}

// total counts the late pods too.
func (a *answer) total() int {
	total := a.roster.Size
	for _, late := range a.roster.Late {
		if late.Resource == corev1.ResourcePods {
			total += int(late.Amount) - a.roster.RoleSizes[late.Role]
		}
	}
	return total
}

// shorten leaves out the last late pods, so that the gang has that many in all. It reports false, and changes nothing,
// unless the size takes in some of them and no more than there are.
func (a *answer) shorten(size int) bool {
	extra := int64(a.total() - size)
	if len(a.roster.Late) == 0 || extra < 0 || extra > 0 && (size <= a.roster.Size || a.Dispensable) {
		return false
	}
	for i, late := range slices.Backward(a.roster.Late) {
		cut := min(extra, late.Amount-int64(a.roster.RoleSizes[late.Role]))
		if cut > 0 && late.Resource == corev1.ResourcePods {
			a.roster.Late[i].Amount, extra = late.Amount-cut, extra-cut
		}
	}
	return true
}

func (m match) answer(l *lineage, key func(keys.Key) (string, bool)) *answer {
	a := &answer{match: m, keys: map[keys.Key]string{}}
	p, err := m.compiled()
	if err != nil {
		a.failure = err
		return a
	}
	e := m.begin(p, l)
	if fault := evaluate[string](e, p.fault); fault != "" {
		a.fault = fmt.Errorf("%.500s", fault)
		return a
	}
	a.warnings = slices.DeleteFunc(evaluate[[]string](e, p.warnings), func(text string) bool { return text == "" })
	for key, program := range p.keys {
		if text := evaluate[string](e, program); text != "" {
			a.keys[key] = text
		}
	}
	a.priority, a.neverPreempts = evaluate[*int32](e, p.priority), evaluate[bool](e, p.neverPreempts)
	if list := evaluate[*structpb.Value](e, p.subgroups); e.err == nil {
		a.subgroups, a.fault = readSubgroups(list)
	}
	if a.fault != nil {
		a.fault = fmt.Errorf("its %s cannot be understood: %w", m.Name, a.fault)
	}
	a.gang = evaluate[string](e, p.gang)
	if a.gang != "" {
		a.role, a.staged = workload.Role(evaluate[string](e, p.role)), evaluate[bool](e, p.staged)
		a.rank, a.series = workload.Rank(evaluate[int](e, p.rank)), workload.Series(evaluate[string](e, p.series))
		a.segmentSize = workload.SegmentSize(evaluate[int](e, p.segmentSize))
		a.ranked = p.rank != nil && a.rank >= 0
		a.replica = workload.Replica{Name: evaluate[string](e, p.replica), Size: evaluate[int](e, p.replicaSize)}
		a.roleMarks = evaluate[map[string]map[string]string](e, p.roleMarks)
		a.roster = &workload.Roster{
			Of: m.scope + workload.Scope("/"+a.gang), Dispensable: m.Dispensable, Revision: evaluate[string](e, p.revision),
			RoleSizes: headcount(evaluate[map[string]int](e, p.roles)), Finished: headcount(evaluate[map[string]int](e, p.finished)),
		}
		a.roster.Size = max(1, evaluate[int](e, p.size), workload.Headcount(a.roster.RoleSizes).Total())
		if list := evaluate[*structpb.Value](e, p.late); e.err == nil {
			e.err = a.expect(list, l.pod, key)
		}
		if total := a.total(); e.err == nil && (total > keys.MaxGangSize || total < 0) {
			e.err = fmt.Errorf("it has %d pods, and a gang may have at most %d", total, keys.MaxGangSize)
		}
	}
	if e.err != nil {
		a.gang, a.failure = "", fmt.Errorf("its %s cannot be understood: %.300s", m.Name, e.err.Error())
	}
	return a
}

func headcount(counts map[string]int) (roles workload.Headcount) {
	for role, count := range counts {
		if count > 0 {
			if roles == nil {
				roles = workload.Headcount{}
			}
			roles[workload.Role(role)] = min(count, keys.MaxGangSize+1)
		}
	}
	return roles
}

// begin binds all the variables.
func (m match) begin(p *programs, l *lineage) *evaluation {
	object := m.object
	if object == nil {
		object = &Object{Content: map[string]any{}}
	}
	shared := object.inputs[m.kind]
	if shared == nil {
		shared = &evaluation{inputs: map[string]any{"object": object.Content}}
		shared.bind(p.variables)
		if object.inputs == nil {
			object.inputs = map[*kind]*evaluation{}
		}
		object.inputs[m.kind] = shared
	}
	e := &evaluation{inputs: maps.Clone(shared.inputs), err: shared.err}
	e.inputs["marks"], e.inputs["owner"] = l.marks(), map[string]string{}
	if owner := ownerOf(&l.pod.ObjectMeta); owner != nil {
		e.inputs["owner"] = map[string]string{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)}
	}
	parents := make([]map[string]any, len(m.parents))
	for i, parent := range m.parents {
		parents[i] = parent.Content
	}
	e.inputs["parents"] = parents
	e.inputs["pod"] = func() ref.Val {
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(l.pod) // API types always convert.
		return types.DefaultTypeAdapter.NativeToValue(content)
	}
	e.bind(p.podVariables)
	return e
}
