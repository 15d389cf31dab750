package dra

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Never says why no node could serve the pod even if all were empty, where one request alone shows it.
func (a *Ask) Never() string {
	if a == nil {
		return ""
	}
	for _, e := range a.entries {
		if e.Allocation != nil || e.resource != "" {
			continue
		}
		for _, r := range e.Spec.requests {
			if slices.ContainsFunc(r, func(o option) bool { return o.on(Remote) != nil || o.most >= max(o.count, 1) }) {
				continue
			}
			causes := make([]string, len(r))
			for i, o := range r {
				causes[i] = fmt.Sprintf("request %s: %s", o.name, o.lack())
			}
			return fmt.Sprintf("claim %s, %s", e.ID.Name, strings.Join(causes, "; "))
		}
		for _, c := range e.Spec.devices.Constraints {
			if name := resourceapi.QualifiedName(ptr.Deref(cmp.Or(c.MatchAttribute, c.DistinctAttribute), "")); !e.Spec.finds(name) {
				return fmt.Sprintf("claim %s: no device that matches has the attribute %s, which a constraint names", e.ID.Name, name)
			}
		}
	}
	return ""
}

// finds reports whether any device that the claim could get has the attribute, or could be given it.
func (s *Spec) finds(attribute resourceapi.QualifiedName) bool {
	for _, o := range slices.Concat(s.requests...) {
		for _, matches := range o.found {
			if len(o.request.DerivedAttributes) > 0 || slices.ContainsFunc(matches, func(u use) bool { return u.has(attribute) }) {
				return true
			}
		}
	}
	return false
}

func (o option) lack() string {
	if o.most > 0 {
		return fmt.Sprintf("it needs %d devices on one node, and none has more than %d that match", o.count, o.most)
	}
	if o.cause == "" {
		o.cause = o.diagnose()
	}
	return o.cause
}

// A diagnosis only words a message and cannot be interrupted, so its allowance is small.
const costPerDiagnosis, passesPerDiagnosis = 20_000, 3

// diagnose applies the conditions one at a time, and describes the first that leaves no device.
func (f *filter) diagnose() string {
	var devices []*device
	for _, node := range f.catalog.sortedNodes {
		devices = append(devices, f.catalog.inventories[node].inClass[f.request.DeviceClassName]...)
	}
	if len(devices) == 0 {
		return "no node has a device of class " + f.request.DeviceClassName
	}
	b, subject := &budget{allowance: costPerDiagnosis + passesPerDiagnosis*int64(len(devices))}, "no device"
	defer func() { f.catalog.meter.Spend(time.Duration(b.spent+int64(len(devices))) * effortPerCost) }()
	if devices[0].gpu != noGPU {
		subject = "no GPU"
	}
	for _, selector := range f.request.Selectors {
		for _, condition := range f.conjuncts(selector.CEL.Expression) {
			matches, err := f.catalog.selector(condition, b).among(devices)
			if err != nil { // It relies on the conditions beside it, or costs too much.
				return fmt.Sprintf("%s matches %.200s", subject, selector.CEL.Expression)
			}
			if len(matches) == 0 {
				return subject + " " + describe(condition, devices)
			}
			if len(matches) < len(devices) && !strings.Contains(subject, "that") {
				subject += " that meets the other conditions"
			}
			devices = matches
		}
	}
	if f.request.Capacity != nil {
		for _, name := range slices.Sorted(maps.Keys(f.request.Capacity.Requests)) {
			want := f.request.Capacity.Requests[name]
			if most, found := largest(devices, string(name)); !found || most.Cmp(want) < 0 {
				return subject + " " + lacksCapacity(devices, string(name), ">=", want.String())
			}
		}
	}
	if tainted := slices.IndexFunc(devices, func(d *device) bool { return len(d.Taints) > 0 }); tainted >= 0 {
		return fmt.Sprintf("the devices that match have taints, such as %s, that it does not tolerate", devices[tainted].Taints[0].Key)
	}
	return "the request policies of the devices that match allow no such share"
}

// conjuncts splits an expression at its outermost &&s.
func (f *filter) conjuncts(expression string) (conditions []string) {
	tree, issues := f.catalog.compile(expression).Environment.Parse(expression)
	if issues.Err() != nil {
		return []string{expression}
	}
	for rest := []ast.Expr{tree.NativeRep().Expr()}; len(rest) > 0; {
		next := rest[0]
		rest = rest[1:]
		if next.Kind() == ast.CallKind && next.AsCall().FunctionName() == operators.LogicalAnd {
			rest = slices.Concat(next.AsCall().Args(), rest)
			continue
		}
		text, err := parser.Unparse(next, tree.NativeRep().SourceInfo(), parser.WrapOnOperators())
		if err != nil { // A macro cannot be written out again.
			return []string{expression}
		}
		conditions = append(conditions, text)
	}
	return conditions
}

// These match the usual conditions as the parser writes them out. They only word a message.
var (
	byComparison = regexp.MustCompile(`^device\.capacity\["[^"]+"\]\.(\w+)\.compareTo\(quantity\("([^"]+)"\)\) (>=|>) 0$`)
	byExcess     = regexp.MustCompile(`^device\.capacity\["[^"]+"\]\.(\w+)\.isGreaterThan\(quantity\("([^"]+)"\)\)()$`)
	byAttribute  = regexp.MustCompile(`^device\.attributes\["([^"]+)"\]\.(\w+)(.*)$`)
)

const maxValuesListed = 3

func describe(condition string, devices []*device) string {
	for _, pattern := range []*regexp.Regexp{byComparison, byExcess} {
		if match := pattern.FindStringSubmatch(condition); match != nil {
			return lacksCapacity(devices, match[1], cmp.Or(match[3], ">"), match[2])
		}
	}
	match := byAttribute.FindStringSubmatch(condition)
	if match == nil {
		return fmt.Sprintf("matches %.200s", condition)
	}
	seen := sets.New[string]()
	for _, d := range devices {
		seen.Insert(fmt.Sprintf("%q", d.attribute(resourceapi.QualifiedName(match[1]+"/"+match[2]))))
	}
	values := sets.List(seen)
	slices.SortStableFunc(values, func(a, b string) int { return overlap(b, match[3]) - overlap(a, match[3]) })
	if len(values) > maxValuesListed {
		values = append(values[:maxValuesListed], "…")
	}
	return fmt.Sprintf("has %s%.200s; they have %s", match[2], match[3], strings.Join(values, ", "))
}

// overlap counts the runs of three characters that a value has in common with a condition, to list the likeliest first.
func overlap(value, condition string) (runs int) {
	value, condition = strings.ToLower(value), strings.ToLower(condition)
	for i := 3; i <= len(value); i++ {
		if strings.Contains(condition, value[i-3:i]) {
			runs++
		}
	}
	return runs
}

func lacksCapacity(devices []*device, name, relation, want string) string {
	most, found := largest(devices, name)
	if !found {
		return "has a capacity named " + name
	}
	return fmt.Sprintf("has %s %s %s; the largest has %s", name, relation, want, &most)
}

func largest(devices []*device, name string) (most resource.Quantity, found bool) {
	for _, d := range devices {
		if c, has := d.Capacity[resourceapi.QualifiedName(name)]; has && (!found || c.Value.Cmp(most) > 0) {
			most, found = c.Value, true
		}
	}
	return most, found
}
