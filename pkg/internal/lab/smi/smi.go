// Package smi reads the saved output of nvidia-smi topo -m. docs/concepts/placement.md lists the forms that it takes.
package smi

import (
	"io"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// MaxFileBytes is the size past which a file is refused.
const MaxFileBytes = 1 << 20

// Read returns the node that the matrix describes, with its GPUs in the order of their indexes.
// The name of the file is for errors.
func Read(file string, in io.Reader) (*v1alpha1.GPUNodeStatus, error) {
	m, err := readMatrix(in)
	if err != nil {
		return nil, capture.Locate(file, err)
	}
	return m.status(), nil
}
