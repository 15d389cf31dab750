package engine

// The files in testdata/transcripts are commands, each followed by "----" and all that the engine does in answer.
// testdata/README.md says how to read one. After a change of behaviour, rewrite them, and then read the diff:
//
//	go test ./pkg/internal/core/engine -run TestTranscripts -update

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

var update = flag.Bool("update", false, "rewrite the output in "+transcriptsDir)

const transcriptsDir = "testdata/transcripts"

func TestTranscripts(t *testing.T) {
	if err := flag.Set("rewrite", strconv.FormatBool(*update)); err != nil {
		t.Fatal(err)
	}
	datadriven.Walk(t, transcriptsDir, func(t *testing.T, path string) {
		datadriven.RunTest(t, path, newScript(t).execute)
	})
}

// It reads the files, which TestTranscripts holds to what the engine does.
func TestTranscriptsShowEveryPhaseHoldAndCause(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(transcriptsDir, "*"))
	if err != nil {
		t.Fatal(err)
	}
	var all []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, text...)
	}
	expect := func(what, verbs, name string) {
		if !regexp.MustCompile(`(?m)^[\d:.]+ +(` + verbs + `) [^:\n]*: ` + name + `\b`).Match(all) {
			t.Errorf("no file in %s shows the %s %s", transcriptsDir, what, name)
		}
	}
	for _, name := range constantsOf(t, "../../../apis/v1alpha1/gang.go", "GangPhase") {
		expect("phase", "gang", strings.TrimPrefix(name, "Gang"))
	}
	for _, name := range holdKinds(t) {
		expect("hold", "hold", name)
	}
	for _, row := range explain.Causes {
		expect("cause of eviction", "evict|preempted", string(row.Reason))
	}
}

// holdKinds has the name of each holds.Kind, at its value.
func holdKinds(t *testing.T) []string { return constantsOf(t, "holds/kinds.go", "Kind") }

// constantsOf reads the names of a type's constants from the source, so that a new one cannot be overlooked.
func constantsOf(t *testing.T, path, typeName string) (names []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for _, decl := range file.Decls {
		block, ok := decl.(*ast.GenDecl)
		if !ok || block.Tok != token.CONST {
			continue
		}
		if first, ok := block.Specs[0].(*ast.ValueSpec).Type.(*ast.Ident); ok && first.Name == typeName {
			for _, spec := range block.Specs {
				names = append(names, spec.(*ast.ValueSpec).Names[0].Name)
			}
		}
	}
	if len(names) == 0 {
		t.Fatalf("%s has no constants of type %s", path, typeName)
	}
	return names
}
