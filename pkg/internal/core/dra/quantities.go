package dra

import (
	"regexp"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// plainQuantity matches a call such as quantity('80Gi'), which needs no check.
var plainQuantity = regexp.MustCompile(`quantity\(["'][\d.]{1,20}[A-Za-z]{0,2}["']\)`)

// checkQuantities makes a selector stop at a quantity such as 1e999999999. CEL charges next to nothing for one,
// and would work on it for hours.
func checkQuantities(compiled cel.CompilationResult) cel.CompilationResult {
	rest := plainQuantity.ReplaceAllString(compiled.Expression, "")
	if compiled.Error != nil || !strings.Contains(strings.ToLower(rest), "quantity") {
		return compiled
	}
	tree, _ := compiled.Environment.Compile(compiled.Expression) // It compiled a moment ago.
	program, err := compiled.Environment.Program(tree, celgo.CostLimit(maxCost), celgo.CustomDecoratorV2(replaceQuantityCall))
	if err != nil {
		compiled.Error = &apiservercel.Error{Type: apiservercel.ErrorTypeInternal, Detail: err.Error()}
	}
	compiled.Program = program
	return compiled
}

func replaceQuantityCall(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := step.(interpreter.InterpretableCall)
	if !isCall || call.Function() != "quantity" && call.Function() != "isQuantity" {
		return step, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		text, isText := args[0].Value().(string)
		if !isText {
			return types.MaybeNoSuchOverloadErr(args[0])
		}
		err := quantity.Check(text)
		if err != nil {
			// This is how CEL ends an evaluation. "|| true" would absorb an error value, and the allocator would then run the selector unchecked.
			panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: "the quantity " + err.Error()})
		}
		parsed, err := resource.ParseQuantity(text)
		switch {
		case call.Function() == "isQuantity":
			return types.Bool(err == nil)
		case err != nil:
			return types.WrapErr(err)
		}
		return apiservercel.Quantity{Quantity: &parsed}
	}), nil
}
