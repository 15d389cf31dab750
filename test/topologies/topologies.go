// Package topologies finds saved GPU matrices and fabric files for the tests.
package topologies

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-scheduler/muster/test/binaries"
)

// Files returns the files that match a pattern: the made-up ones in testdata, and those in the folder that
// MUSTER_TOPOLOGIES names, if any. Captures from real machines go there, since they are not ours to publish.
func Files(t testing.TB, pattern string) (paths []string) {
	t.Helper()
	folders := []string{filepath.Join(binaries.Root(), "test/topologies/testdata")}
	if own := os.Getenv("MUSTER_TOPOLOGIES"); own != "" {
		folders = append(folders, own)
	}
	for _, folder := range folders {
		found, err := filepath.Glob(filepath.Join(folder, pattern))
		if err != nil {
			t.Fatal(err)
		}
		if len(found) == 0 {
			t.Fatalf("no %s in %s", pattern, folder)
		}
		paths = append(paths, found...)
	}
	return paths
}
