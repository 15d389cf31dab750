package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

const (
	unknown = "unknown"
	// nothing fills a cell to which its column does not apply.
	nothing = "-"
)

// since is never negative, though this machine's clock may be behind the cluster's.
func since(then, now time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) }

// rough keeps one decimal of a figure that is a product of estimates.
func rough(gpus overview.GPUs) string {
	if gpus >= overview.One {
		gpus = (gpus + 50) / 100 * 100
	}
	return gpus.String()
}

// measured writes Used or Idle, which are only lower bounds while some of the GPUs have no figure.
func measured(u overview.Usage, gpus overview.GPUs) string {
	if gpus != overview.Unknown && u.Measured != u.Allocated {
		return ">=" + rough(gpus)
	}
	return rough(gpus)
}

func utilization(u overview.Usage) string {
	switch percent, known := u.Utilization(); {
	case known:
		return strconv.Itoa(percent) + "%"
	case u.Allocated == 0:
		return nothing
	}
	return unknown
}

func gpuCount(gpus overview.GPUs) string {
	switch gpus {
	case overview.Unknown:
		return "an unknown number of GPUs"
	case overview.One:
		return "1 GPU"
	}
	return gpus.String() + " GPUs"
}

// some lists the first few names.
func some[T ~string](names []T, most int) string {
	shown := make([]string, min(len(names), most))
	for i := range shown {
		shown[i] = string(names[i])
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}

// tally counts labels, and writes them in the order in which they came.
type tally struct {
	order  []string
	counts map[string]int
}

func newTally(order ...string) *tally { return &tally{order, map[string]int{}} }

func (t *tally) add(label string) { t.addMany(label, 1) }

func (t *tally) addMany(label string, count int) {
	t.counts[label] += count
	if !slices.Contains(t.order, label) {
		t.order = append(t.order, label)
	}
}

func (t *tally) String() string {
	var parts []string
	for _, label := range t.order {
		if t.counts[label] > 0 {
			parts = append(parts, fmt.Sprint(t.counts[label], " ", label))
		}
	}
	return strings.Join(parts, ", ")
}

// didYouMean ends a message with the known names that are nearest to one that is not, if any is near.
func didYouMean(typed string, known []string) string {
	distances, lower := map[string]int{}, strings.ToLower(typed)
	var near []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(known))) {
		slack := min(2, len(typed)/2)
		if d := editDistance(lower, strings.ToLower(name)); d <= slack || len(typed) > 2 && strings.HasPrefix(name, lower) {
			near, distances[name] = append(near, name), d
		}
	}
	if near == nil {
		return ""
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return "; did you mean " + strings.Join(near[:min(len(near), 3)], " or ") + "?"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
