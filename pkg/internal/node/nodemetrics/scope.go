package nodemetrics

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/series"
)

// scope is a scrape, and the values of the labels of what is being described.
type scope struct {
	out    chan<- prometheus.Metric
	labels []string
}

// with mends the text that a driver or a kernel gives, since Prometheus takes only UTF-8.
func (s scope) with(labels ...string) scope {
	s.labels = slices.Clip(s.labels)
	for _, label := range labels {
		s.labels = append(s.labels, strings.ToValidUTF8(label, "?"))
	}
	return s
}

func ofGPU(more ...string) []string { return append([]string{"gpu", "uuid"}, more...) }

func (s scope) gpu(gpu v1alpha1.GPU) scope { return s.with(strconv.Itoa(gpu.Index), gpu.UUID) }

func (s scope) put(f series.Family, value float64) {
	s.out <- f.Sample(value, s.labels...)
}

func (s scope) flag(f series.Family, set bool) {
	if set {
		s.put(f, 1)
	} else {
		s.put(f, 0)
	}
}

// The numbers of a reading's units that make one of Prometheus' base units.
const whole, percent, milli = 1, 100, 1000

// ifKnown leaves out a figure that is unknown, which zero would misstate.
func ifKnown[T ~int | ~uint32 | ~uint64 | ~float64](s scope, f series.Family, value *T, perBaseUnit float64) {
	if value != nil {
		s.put(f, float64(*value)/perBaseUnit)
	}
}

// oneOf gives a series for each of the states, or none if the state is unknown.
func oneOf[T ~string](s scope, f series.Family, state T, states []T) {
	if state == "" {
		return
	}
	for _, candidate := range states {
		s.with(lower(candidate)).flag(f, candidate == state)
	}
}

func lower[T ~string](name T) string { return strings.ToLower(string(name)) }
