// Package trace reads the files that describe a fleet, a workload and its queues, and writes the tables.
// docs/tasks/simulate.md gives the formats.
package trace

import (
	"fmt"
	"math"
	"os"
	"strconv"
)

// The limits past which a file is refused.
const (
	MaxFileBytes = 256 << 20
	// MaxQueuesBytes is for a queues file. YAML takes many times its size to parse.
	MaxQueuesBytes = 16 << 20
	// MaxLineBytes is for a row of a table, and for a line of any file that is not JSON.
	MaxLineBytes = 1 << 20
	MaxNodes     = 20_000
	MaxJobs      = 1_000_000
	MaxLevels    = 8
	MaxNodeGPUs  = 1024
	// MaxSeconds admits Unix times in seconds, and refuses those in milliseconds.
	MaxSeconds Seconds = 1e10
)

// Seconds is a time or a length of time on the trace's clock.
type Seconds float64

// Forever is the duration of a job that never ends, and the end of a run that has not.
var Forever = Seconds(math.Inf(1))

// String gives the shortest exact decimal, and nothing for Forever, as the tables do.
func (s Seconds) String() string {
	if s == Forever {
		return ""
	}
	return strconv.FormatFloat(float64(s), 'f', -1, 64)
}

// MilliGPUs counts thousandths of a GPU.
type MilliGPUs int64

// GPU is one whole device.
const GPU MilliGPUs = 1000

// Devices is the number of GPUs that the amount touches.
func (m MilliGPUs) Devices() int { return int((m + GPU - 1) / GPU) }

// IsShare reports whether the amount is part of one GPU.
func (m MilliGPUs) IsShare() bool { return 0 < m && m < GPU }

// Askable rounds up to what a pod may ask for: a share of one GPU, or whole ones.
func (m MilliGPUs) Askable() MilliGPUs {
	if m.IsShare() {
		return m
	}
	return MilliGPUs(m.Devices()) * GPU
}

// NodeName is a node's name as its file spells it, which Kubernetes may not accept.
type NodeName string

// JobName is a job's name as its file spells it, which Kubernetes may not accept.
type JobName string

// Product is a GPU model.
type Product string

// Error is a fault in a file. Line and Column are zero where the fault has none.
type Error struct {
	File   string
	Line   int
	Column string
	Err    error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(", line %d", e.Line)
	}
	if e.Column != "" {
		place += fmt.Sprintf(", column %q", e.Column)
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, warning)
	}
}
