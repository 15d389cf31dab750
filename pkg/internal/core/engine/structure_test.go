package engine

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// These tests keep two rules of style for which the linter has no check.

func inspectTree(t *testing.T, root string, visit func(ast.Node, token.Position)) {
	files := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for node := range ast.Preorder(file) {
			visit(node, files.Position(node.Pos()))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// A type that grows past this has come to serve several parts. Each can keep its own fields under a state.GangKey or PodKey.
func TestNoTypeHasManyFields(t *testing.T) {
	const most = 20
	inspectTree(t, ".", func(node ast.Node, at token.Position) {
		if fields, found := node.(*ast.StructType); found && fields.Fields.NumFields() > most && !strings.HasSuffix(at.Filename, "_test.go") {
			t.Errorf("%s: the type has %d fields", at, fields.Fields.NumFields())
		}
	})
}

// A reader who skims takes the header of an if or a switch for a question.
func TestHeadersOnlyDeclare(t *testing.T) {
	for _, root := range []string{"cmd", "pkg", "test", "bench"} {
		inspectTree(t, filepath.Join("../../../..", root), func(node ast.Node, at token.Position) {
			var first ast.Stmt
			switch node := node.(type) {
			case *ast.IfStmt:
				first = node.Init
			case *ast.SwitchStmt:
				first = node.Init
			}
			if assignment, found := first.(*ast.AssignStmt); first != nil && (!found || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: the statement in this header belongs on a line of its own", at)
			}
		})
	}
}
