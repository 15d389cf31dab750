package kinds

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// costLimit keeps a tenant's outsize object from holding the scheduler up. The built-in kinds use a few hundred on usual ones.
const costLimit = 200_000

// program is one expression. A nil one gives the zero value.
type program struct {
	cel.Program
	field string
}

type programs struct {
	variables, podVariables                                                        []*program
	fault, warnings, gang, roles, size, role, rank, series, finished, late, staged *program
	replica, replicaSize, roleMarks, revision, segmentSize                         *program
	subgroups, priority, neverPreempts                                             *program
	keys                                                                           map[keys.Key]*program
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.OptionalTypes(), ext.Strings(), ext.Lists(), ext.Math(), ext.TwoVarComprehensions(), library.Lists(),
		cel.Variable("object", cel.DynType),
		cel.Function("merged", cel.Overload("merged", []*cel.Type{cel.ListType(cel.DynType)}, cel.DynType, cel.UnaryBinding(merged))),
		cel.Function("fromJSON", cel.Overload("fromJSON", []*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(fromJSON))),
		cel.Function("pathTo", cel.Overload("pathTo", []*cel.Type{cel.DynType, cel.DynType}, cel.ListType(cel.DynType), cel.BinaryBinding(pathTo))),
		cel.Function("mebibytes", cel.Overload("mebibytes", []*cel.Type{cel.StringType, cel.StringType}, cel.IntType, cel.BinaryBinding(mebibytes))))
})

func compile(k config.WorkloadKind) (*programs, error) {
	env, err := environment()
	one := func(field string, text config.Expression) *program {
		if text == "" || err != nil {
			return nil
		}
		p := &program{field: field}
		ast, issues := env.Compile(string(text))
		err = issues.Err()
		if err == nil {
			p.Program, err = env.Program(ast, cel.CostLimit(costLimit))
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", field, err)
		}
		return p
	}
	declare := func(name string, t *cel.Type) {
		if err == nil {
			env, err = env.Extend(cel.Variable(name, t))
		}
	}
	each := func(variables []config.Variable) (list []*program) {
		for _, v := range variables {
			list = append(list, one(v.Name, cmp.Or(v.Expression, "null")))
			declare(v.Name, cel.DynType)
		}
		return list
	}
	p := &programs{variables: each(k.Variables), keys: map[keys.Key]*program{}}
	declare("pod", cel.DynType)
	declare("owner", cel.DynType)
	declare("parents", cel.ListType(cel.DynType))
	declare("marks", cel.MapType(cel.StringType, cel.DynType))
	p.podVariables = each(k.PodVariables)
	p.fault, p.gang, p.roles, p.size = one("fault", k.Fault), one("gang", k.Gang), one("roles", k.Roles), one("size", k.Size)
	p.warnings = one("warnings", k.Warnings)
	p.role, p.rank, p.series = one("role", k.Role), one("rank", k.Rank), one("series", k.Series)
	p.finished, p.late, p.staged = one("finished", k.Finished), one("late", k.Late), one("staged", k.Staged)
	p.replica, p.replicaSize = one("replica", k.Replica), one("replicaSize", k.ReplicaSize)
	p.roleMarks, p.revision = one("roleMarks", k.RoleMarks), one("revision", k.Revision)
	p.segmentSize, p.subgroups = one("segmentSize", k.SegmentSize), one("subgroups", k.Subgroups)
	p.priority, p.neverPreempts = one("priority", k.Priority), one("neverPreempts", k.NeverPreempts)
	for _, key := range slices.Sorted(maps.Keys(k.Keys)) {
		p.keys[key] = one(string(key), k.Keys[key])
		if err == nil && !slices.Contains(entryKeys, key) {
			err = fmt.Errorf("keys: %s is not one of %v", key, entryKeys)
		}
	}
	return p, err
}

// evaluation runs one kind's programs on one pod, and keeps the first error.
type evaluation struct {
	// inputs are CEL's activation: values, or functions that give them.
	inputs map[string]any
	err    error
}

func (e *evaluation) run(p *program) ref.Val {
	if p == nil || e.err != nil {
		return nil
	}
	value, _, err := p.Eval(e.inputs)
	if err != nil {
		e.err = fmt.Errorf("%s: %w", p.field, err)
		return nil
	}
	return value
}

func (e *evaluation) bind(variables []*program) {
	for _, p := range variables {
		e.inputs[p.field] = e.run(p)
	}
}

func evaluate[T any](e *evaluation, p *program) (result T) {
	if value := e.run(p); value != nil && (value != types.NullValue || reflect.TypeFor[T]().Kind() != reflect.Pointer) {
		native, err := value.ConvertToNative(reflect.TypeFor[T]())
		if err != nil {
			e.err = fmt.Errorf("%s: %w", p.field, err)
		}
		result, _ = native.(T)
	}
	return result
}
