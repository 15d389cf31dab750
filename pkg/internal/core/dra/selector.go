package dra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/interpreter"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"
)

// Kubernetes lets a selector cost a million on each device, at which one tenant's expression would stop
// all scheduling for minutes. A usual one costs about 10.
const (
	// maxCost is for one device. The allocator runs the selector again for each device that a pod gets.
	maxCost = 10_000
	// costPerClaim and costPerDevice make up the allowance for all the selectors of a claim, on the whole cluster.
	costPerClaim  = 100_000
	costPerDevice = 200
	// These stand for the time that CEL does not count.
	costOfCompiling = 500
	costOfRunning   = 10
)

var errTooCostly = errors.New("is refused: it costs too much to evaluate on every device")

// budget is what selectors have cost, and may.
type budget struct{ spent, allowance int64 }

// selector evaluates one CEL expression on many devices. A fleet has few kinds of device, so where
// the fields that the expression reads are plain to see, it is run once for each set of their values.
type selector struct {
	program cel.CompilationResult
	fields  []field
	// answers is nil if the expression may read any field.
	answers map[string]bool
	budget  *budget
}

// field is device.attributes[domain].name, or the same of capacity.
type field struct {
	capacity     bool
	domain, name string
}

func (c *Catalog) selector(expression string, b *budget) *selector {
	s := &selector{program: c.compile(expression), budget: b}
	b.spent += costOfCompiling
	if s.program.Error != nil {
		return s
	}
	tree, issues := s.program.Environment.Parse(expression)
	if issues.Err() != nil {
		return s
	}
	isDevice := func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.IdentKind && strings.TrimPrefix(e.AsIdent(), ".") == "device"
	}
	for _, mention := range ast.MatchDescendants(ast.NavigateAST(tree.NativeRep()), isDevice) {
		plain := s.note(mention)
		if !plain {
			return s
		}
	}
	s.answers = map[string]bool{}
	return s
}

// compile differs from the allocator's cache in the limit on cost.
func (c *Catalog) compile(expression string) cel.CompilationResult {
	program, known := c.programs[expression]
	if !known {
		if len(c.programs) == maxFilters {
			clear(c.programs)
		}
		options := cel.Options{CostLimit: ptr.To[uint64](maxCost), DisableCostEstimation: true}
		program = cel.GetCompiler(c.features.cel()).CompileCELExpression(expression, options)
		program = checkQuantities(program)
		c.programs[expression] = program
	}
	return program
}

// note records the field that one mention of the device reads, and reports whether that is plain.
func (s *selector) note(device ast.NavigableExpr) bool {
	part, name, found := member(device)
	if !found || name != "attributes" && name != "capacity" {
		return name == "driver" || name == "allowMultipleAllocations"
	}
	f := field{capacity: name == "capacity"}
	part, f.domain, found = member(part)
	if found {
		_, f.name, found = member(part)
	}
	s.fields = append(s.fields, f)
	return found
}

// member returns the expression around e, if that is e.name or e["name"].
func member(e ast.NavigableExpr) (around ast.NavigableExpr, name string, found bool) {
	around, found = e.Parent()
	switch {
	case found && around.Kind() == ast.SelectKind:
		return around, around.AsSelect().FieldName(), true
	case found && around.Kind() == ast.CallKind && around.AsCall().FunctionName() == operators.Index:
		if index := around.AsCall().Args()[1]; index.Kind() == ast.LiteralKind {
			name, found = index.AsLiteral().Value().(string)
			return around, name, found
		}
	}
	return nil, "", false
}

// key writes down all that the expression can see of a device.
func (s *selector) key(key []byte, d *device) []byte {
	key = strconv.AppendBool(append(key, d.driver()...), ptr.Deref(d.AllowMultipleAllocations, false))
	for _, f := range s.fields {
		key = append(key, 0)
		for _, name := range d.spellings(f.domain, f.name) {
			if f.capacity {
				if c, found := d.Capacity[name]; found {
					key = append(append(key, 1), c.Value.String()...)
				}
			} else if a, found := d.Attributes[name]; found {
				encoded, _ := a.Marshal() // API types always encode.
				key = append(strconv.AppendInt(append(key, 1), int64(len(encoded)), 10), encoded...)
			}
		}
	}
	return key
}

// among returns the devices that match. The error continues a sentence about the selector.
func (s *selector) among(devices []*device) (matches []*device, err error) {
	if s.program.Error != nil {
		return nil, fmt.Errorf("does not compile: %w", s.program.Error)
	}
	s.budget.spent += int64(len(devices))
	if s.budget.spent > s.budget.allowance {
		return nil, errTooCostly
	}
	var key []byte
	for _, d := range devices {
		key = s.key(key[:0], d)
		match, known := s.answers[string(key)]
		if !known {
			match, err = s.evaluate(d)
			if err != nil {
				return nil, err
			}
			if s.answers != nil {
				s.answers[string(key)] = match
			}
		}
		if match {
			matches = append(matches, d)
		}
	}
	return matches, nil
}

// input leaves out the fields that are not read. Converting them would take most of the time.
func (s *selector) input(d *device) cel.Device {
	input := cel.Device{
		Driver: d.driver(), AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
	}
	if s.answers == nil {
		return input
	}
	input.Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{}
	input.Capacity = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{}
	for _, f := range s.fields {
		for _, name := range d.spellings(f.domain, f.name) {
			if c, found := d.Capacity[name]; found {
				input.Capacity[name] = c
			}
			if a, found := d.Attributes[name]; found {
				input.Attributes[name] = a
			}
		}
	}
	return input
}

func (s *selector) evaluate(d *device) (bool, error) {
	match, details, err := s.program.DeviceMatches(context.Background(), s.input(d))
	switch stop, stopped := errors.AsType[interpreter.EvalCancelledError](err); {
	case stopped && stop.Cause == interpreter.CostLimitExceeded:
		return false, errTooCostly
	case stopped:
		return false, fmt.Errorf("is refused: %w", err)
	case err != nil:
		return false, fmt.Errorf("fails on device %s: %w%s", d.id, err, d.fieldHint(err))
	}
	s.budget.spent += costOfRunning + int64(ptr.Deref(details.ActualCost(), 0))
	if s.budget.spent > s.budget.allowance {
		return false, errTooCostly
	}
	return match, nil
}

func (d *device) fieldHint(err error) string {
	if !strings.HasPrefix(err.Error(), "no such key") {
		return ""
	}
	var names []string
	for name := range d.Attributes {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return fmt.Sprintf("; use has() for a field that only some devices have; the attributes of this one are %.400s", strings.Join(names, ", "))
}
