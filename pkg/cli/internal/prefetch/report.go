package prefetch

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fvbommel/sortorder"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

// talkEvery is how often a long pull gives a sign of life. A kubelet does not say how many bytes it has.
const talkEvery = 15 * time.Second

// report shows progress as it goes, and keeps the results. It ignores errors in showing: the pulls are worth finishing.
type report struct {
	progress io.Writer
	total    int

	mu                sync.Mutex
	pulling           map[string]time.Time
	done, pulled, had int
	// failed has the nodes of each cause.
	failed    map[string][]string
	leftovers error
}

func newReport(progress io.Writer, total int) *report {
	return &report{progress: progress, total: total, pulling: map[string]time.Time{}, failed: map[string][]string{}}
}

// say needs the lock.
func (r *report) say(format string, args ...any) {
	fmt.Fprintf(r.progress, "[%d/%d] %s\n", r.done, r.total, fmt.Sprintf(format, args...))
}

func (r *report) skip(node string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done, r.had = r.done+1, r.had+1
	r.say("%s: already there", node)
}

func (r *report) begin(node string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pulling[node] = time.Now()
}

// end takes an empty failure for a success.
func (r *report) end(node, failure string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	took := time.Since(r.pulling[node]).Round(time.Second)
	delete(r.pulling, node)
	r.done++
	if failure == "" {
		r.pulled++
		r.say("%s: pulled in %s", node, took)
	} else {
		r.failed[failure] = append(r.failed[failure], node)
		r.say("%s: failed: %s", node, failure)
	}
}

func (r *report) leave(namespace string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leftovers = fmt.Errorf("pods may be left behind: %w\nRemove them with: kubectl delete pods -n %s -l %s=%s", cause, namespace, keys.Prefetch, images.ByCommand)
}

// keepTalking names the nodes that are still at it, now and then, until it is stopped.
func (r *report) keepTalking(of []images.Reference) (stop func()) {
	fmt.Fprintf(r.progress, "Prefetching %s on %d node(s). Ctrl-C stops it, and removes its pods.\n", of, r.total)
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(talkEvery):
			}
			r.mu.Lock()
			if len(r.pulling) > 0 {
				r.say("still pulling on %s", list(slices.Collect(maps.Keys(r.pulling))))
			}
			r.mu.Unlock()
		}
	}()
	return func() { close(stopped) }
}

func list(nodes []string) string {
	slices.SortFunc(nodes, sortorder.NaturalCompare)
	return strings.Join(nodes, ",")
}

// conclude prints the results, with the failed nodes as --nodes takes them. It returns an error unless every node has the images.
func (r *report) conclude(out io.Writer) error {
	failures := r.done - r.pulled - r.had
	text := fmt.Sprintf("Nodes: %d pulled, %d already had it, %d failed.\n", r.pulled, r.had, failures)
	for _, cause := range slices.Sorted(maps.Keys(r.failed)) {
		text += fmt.Sprintf("Failed on %s: %s\n", list(r.failed[cause]), cause)
	}
	_, err := io.WriteString(out, text)
	switch {
	case r.done < r.total:
		err = fmt.Errorf("interrupted, with %d of %d node(s) still to do", r.total-r.done, r.total)
	case failures > 0:
		err = fmt.Errorf("the pull failed on %d of %d node(s)", failures, r.total)
	}
	return errors.Join(err, r.leftovers)
}
