package explain

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// inspectSource visits every node of this package's code. Go cannot list the types that implement an interface.
func inspectSource(t *testing.T, visit func(ast.Node)) {
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			visit(node)
		}
	}
}

func TestEveryCodeHasOneRow(t *testing.T) {
	used := sets.New[string]()
	addLiterals := func(root ast.Node) {
		for node := range ast.Preorder(root) {
			if literal, found := node.(*ast.BasicLit); found && literal.Kind == token.STRING && literal.Value != `""` {
				used.Insert(strings.Trim(literal.Value, `"`))
			}
		}
	}
	inspectSource(t, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Name.Name == "Code" {
				addLiterals(node)
			}
		case *ast.ValueSpec:
			if kind, found := node.Type.(*ast.SelectorExpr); found && kind.Sel.Name == "WaitCode" {
				addLiterals(node)
			}
		}
	})
	var rows []string
	for _, row := range Codes {
		rows = append(rows, string(row.Code))
	}
	slices.Sort(rows)
	if diff := cmp.Diff(sets.List(used), rows); diff != "" {
		t.Errorf("the codes of the facts (-) are not the rows of Codes (+):\n%s", diff)
	}
}

func TestEveryCauseHasOneRow(t *testing.T) {
	used := sets.New[string]()
	inspectSource(t, func(node ast.Node) {
		method, found := node.(*ast.FuncDecl)
		if !found || method.Name.Name != "Reason" {
			return
		}
		for node := range ast.Preorder(method.Body) {
			if name, found := node.(*ast.SelectorExpr); found && name.X.(*ast.Ident).Name == "reasons" {
				used.Insert(name.Sel.Name)
			}
		}
	})
	var rows []string
	for _, row := range Causes {
		rows = append(rows, string(row.Reason))
	}
	slices.Sort(rows)
	if diff := cmp.Diff(sets.List(used), rows); diff != "" {
		t.Errorf("the reasons of the causes (-) are not the rows of Causes (+):\n%s", diff)
	}
}

func TestAdvice(t *testing.T) {
	waiting := func(reason reasons.Reason, code v1alpha1.WaitCode, notes ...v1alpha1.WaitCode) v1alpha1.GangStatus {
		return v1alpha1.GangStatus{Phase: v1alpha1.GangQueued, Waiting: &v1alpha1.Waiting{Reason: reason, Code: code, Notes: notes}}
	}
	noticed := waiting(reasons.Unschedulable, "NotEnoughGPUs")
	noticed.Notice = &v1alpha1.Eviction{Reason: reasons.IdleReclaimed}
	for name, c := range map[string]struct {
		status v1alpha1.GangStatus
		want   []string
	}{
		"the particular comes first":  {waiting(reasons.Unschedulable, "NotEnoughGPUs", "InLine", "RoomHeld"), []string{rowOf["RoomHeld"].Advice, roomAdvice}},
		"final advice stands alone":   {waiting(reasons.Unschedulable, "NotEnoughGPUs", "RoomHeld", "NeverFits"), []string{rowOf["NeverFits"].Advice}},
		"new nodes would be no use":   {waiting(reasons.QueueLimit, "NotEnoughGPUs"), []string{quotaAdvice}},
		"a code of a newer scheduler": {waiting(reasons.Blocked, "Unheard"), nil},
		"a notice matters most":       {noticed, []string{idleAdvice}},
		"an attempt that has ended":   {v1alpha1.GangStatus{Phase: v1alpha1.GangFailed, Reason: reasons.StartTimeout}, []string{startAdvice}},
		"a gang that runs well":       {v1alpha1.GangStatus{Phase: v1alpha1.GangRunning}, nil},
	} {
		if diff := cmp.Diff(c.want, Advise(&c.status)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
