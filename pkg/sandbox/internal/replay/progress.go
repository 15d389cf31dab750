package replay

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

const linePeriod = 10 * time.Second

// tally counts the jobs that are to be submitted, and the pods that were evicted.
type tally struct{ total, done, running, waiting, evictedPods int }

// progress is a bar on a terminal. In a log, where redrawing makes a mess, it is a line now and then.
type progress struct {
	out      io.Writer
	bar      *progressbar.ProgressBar
	lastLine time.Time
}

func newProgress(out io.Writer, total int) *progress {
	p := &progress{out: out, lastLine: time.Now()}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && total > 0 {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetWidth(25),
			progressbar.OptionShowCount(),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionSetPredictTime(false),
		)
	}
	return p
}

// show ignores write errors: a replay is worth finishing with no display.
func (p *progress) show(t tally) {
	state := fmt.Sprintf("%d running, %d waiting", t.running, t.waiting)
	if t.evictedPods > 0 {
		state += fmt.Sprintf(", %s evicted", explain.Count(t.evictedPods, "pod"))
	}
	if p.bar != nil {
		p.bar.Describe(state)
		_ = p.bar.Set(t.done)
	} else if time.Since(p.lastLine) >= linePeriod {
		p.lastLine = time.Now()
		fmt.Fprintf(p.out, "%d of %d jobs done, %s\n", t.done, t.total, state)
	}
}

func (p *progress) close() {
	if p.bar != nil {
		fmt.Fprintln(p.out)
	}
}
