package propertytest

import (
	"go/build"
	"io/fs"
	"os"
	"slices"
	"testing"
)

// An unseeded property fails on some runs and not on others, and then for a change that did not cause it.
func TestEveryPackageWithAPropertyIsSeeded(t *testing.T) {
	const root, rapid, self = "../../", "pgregory.net/rapid", "github.com/muster-scheduler/muster/pkg/internal/propertytest"
	withProperties := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		found, _ := build.ImportDir(root+path, 0) // A folder without Go files imports nothing.
		imports := slices.Concat(found.TestImports, found.XTestImports)
		if slices.Contains(imports, rapid) {
			withProperties++
			if !slices.Contains(imports, self) {
				t.Errorf("pkg/%s has no TestMain that calls Seed", path)
			}
		}
		return nil
	})
	if err != nil || withProperties == 0 {
		t.Fatalf("found %d packages with properties: %v", withProperties, err)
	}
}
