package doctor

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/fvbommel/sortorder"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

type level string

const (
	fine level = "OK"
	// unchecked says nothing either way, so it never stands beside fine for one check.
	unchecked level = "Unchecked"
	// impaired is where Muster works, but less well or less safely than it could.
	impaired level = "Warning"
	broken   level = "Error"
)

// reason names a kind of finding, for scripts.
type reason string

type finding struct {
	Check   string `json:"check"`
	Level   level  `json:"level"`
	Reason  reason `json:"reason"`
	Message string `json:"message"`
	// Objects are the nodes, queues or rights that it is about.
	Objects []string `json:"objects,omitempty"`
	Fix     string   `json:"fix,omitempty"`
}

type report []finding

// A check adds what is wrong to the report, and returns what to say if that was nothing.
var checks = []struct {
	name string
	run  func(*facts, *report) string
}{
	{"versions", checkVersions}, {"crds", checkCRDs}, {"rbac", checkRights}, {"policies", checkPolicies}, {"scheduler", checkScheduler},
	{"agents", checkAgents}, {"labels", checkLabels}, {"drivers", checkDrivers}, {"queues", checkQueues},
}

func examine(f *facts) (all report) {
	for _, check := range checks {
		var own report
		if summary := check.run(f, &own); len(own) == 0 {
			own.add(fine, "OK", summary, "")
		}
		for _, found := range own {
			found.Check = check.name
			all = append(all, found)
		}
	}
	return all
}

func (r *report) add(l level, why reason, message, fix string, objects ...string) {
	objects = slices.Clone(objects)
	sort.Sort(sortorder.Natural(objects))
	*r = append(*r, finding{Level: l, Reason: why, Message: message, Fix: fix, Objects: objects})
}

// addFor adds a finding if it has any objects.
func (r *report) addFor(objects []string, l level, why reason, message, fix string) {
	if len(objects) > 0 {
		r.add(l, why, message, fix, objects...)
	}
}

const askForViewer = "Ask an administrator to run: kubectl create clusterrolebinding NAME --clusterrole=muster-viewer --user=YOU"

// blind reports whether any of the reads that a check rests on failed, and then says so.
func (r *report) blind(what string, errs ...error) bool {
	for _, err := range errs {
		if apierrors.IsForbidden(err) {
			r.add(unchecked, "Forbidden", what+": "+err.Error(), askForViewer)
			return true
		} else if err != nil {
			r.add(unchecked, "Unreadable", what+": "+err.Error(), "Try again, with a longer --request-timeout if the cluster is large.")
			return true
		}
	}
	return false
}

func (r report) count(l level) (n int) {
	for _, found := range r {
		if found.Level == l {
			n++
		}
	}
	return n
}

// reasons has a line for each finding that is not fine.
func (r report) reasons() (lines []string) {
	for _, found := range r {
		if found.Level != fine {
			lines = append(lines, found.Check+"/"+string(found.Reason))
		}
	}
	return lines
}

// shownObjects keeps a finding about thousands of nodes to one line.
const shownObjects = 5

func (r report) write(out io.Writer, wide bool) error {
	var table show.Table
	for _, found := range r {
		table.Rows = append(table.Rows, []string{string(found.Level), found.Check, found.Message})
		if names := found.Objects; !wide && len(names) > shownObjects {
			table.Rows = append(table.Rows, []string{"", "", fmt.Sprintf("  %s, and %d more (-o wide)", strings.Join(names[:shownObjects], ", "), len(names)-shownObjects)})
		} else if len(names) > 0 {
			table.Rows = append(table.Rows, []string{"", "", "  " + strings.Join(names, ", ")})
		}
		if found.Fix != "" {
			table.Rows = append(table.Rows, []string{"", "", "  Fix: " + found.Fix})
		}
	}
	if err := table.Write(out); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "\n%s, %s, %d unchecked\n", explain.Count(r.count(broken), "error"), explain.Count(r.count(impaired), "warning"), r.count(unchecked))
	return err
}

// groups collects objects under what they have in common.
type groups[K ~string] map[K][]string

func (g groups[K]) put(key K, object string) { g[key] = append(g[key], object) }

func (g groups[K]) keys() []K { return slices.Sorted(maps.Keys(g)) }
