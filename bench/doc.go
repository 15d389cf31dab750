// Package bench measures the real binaries. Its tests hold what does not depend on the machine to checked-in bounds,
// and its benchmarks give the rest, with timings as ratios within one run. docs/reference/measurements.md says how to run both.
package bench
