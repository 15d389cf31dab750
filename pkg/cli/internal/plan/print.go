package plan

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// Without -o wide, a list is cut off here.
const (
	mostGangs = 20
	mostNodes = 16
)

// page is the answer for a person.
type page struct {
	strings.Builder
	wide bool
}

func (p *page) line(format string, args ...any) {
	p.WriteString(show.Text(fmt.Sprintf(format, args...)) + "\n")
}

func (r *report) print(out io.Writer, format *show.Format) error {
	if !format.Plain() {
		var names []string
		for _, g := range r.Gangs {
			names = append(names, g.Name)
		}
		return format.Print(out, show.Result{Names: names, Value: r})
	}
	p := &page{wide: format.Wide()}
	p.section("", r.Gangs, func(g *gangReport) {
		p.start(g)
		if g.AfterSeconds == nil {
			p.line("  %s", g.ExpectedStart)
		}
	})
	p.queues(r.Queues)
	p.bookings(r.Bookings)
	p.section("Evicted:", r.Evicted, p.eviction)
	if len(r.Evicted) == 0 {
		p.WriteString("Nothing would be evicted.\n\n")
	}
	p.section("No longer evicted:", r.Spared, func(g *gangReport) {
		p.line("%s would keep %s", g.id.Qualified(), p.pods(g, podReport.node))
	})
	p.section("Started, of the work that waits:", r.Started, p.start)
	p.section("Held up, of the work that waits:", r.Delayed, p.start)
	for _, note := range r.Notes {
		p.line("Note: %s", note)
	}
	p.line("This looks %s ahead, and supposes that no work ends or arrives. The configuration is from %s.", r.AheadSeconds, r.Configuration)
	_, err := io.WriteString(out, p.String())
	return err
}

func (s seconds) String() string {
	text := (time.Duration(s) * time.Second).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

func (p *page) section(heading string, gangs []*gangReport, describe func(*gangReport)) {
	if len(gangs) == 0 {
		return
	}
	if heading != "" {
		p.line("%s", heading)
	}
	// Those that wait come first, so that the cut hides none of them behind those that start.
	gangs = slices.SortedStableFunc(slices.Values(gangs), func(a, b *gangReport) int {
		return cmp.Compare(ptr.Deref(a.AfterSeconds, -1), ptr.Deref(b.AfterSeconds, -1))
	})
	for i, g := range gangs {
		if i == mostGangs && !p.wide {
			p.line("... and %d more; -o wide lists them all", len(gangs)-i)
			break
		}
		describe(g)
		if p.wide {
			p.podTable(g)
		}
	}
	p.WriteString("\n")
}

func (p *page) start(g *gangReport) {
	waiting := len(slices.DeleteFunc(slices.Clone(g.Pods), func(pod podReport) bool { return pod.Node != "" }))
	if g.AfterSeconds == nil {
		p.line("%s would wait.", g.id.Qualified())
		p.line("  %s: %s", g.Reason, g.Message)
		return
	}
	when := "now"
	if *g.AfterSeconds > 0 {
		when = "within " + g.AfterSeconds.String()
	}
	p.line("%s would start %s, in queue %s: %s", g.id.Qualified(), when, g.Queue, p.pods(g, podReport.node))
	switch {
	case waiting > 0:
		p.line("  %s would wait, as %s: %s", explain.Count(waiting, "pod"), g.Reason, g.Message)
	case g.Reason != "":
		p.line("  Until then, %s: %s", g.Reason, g.Message)
	}
}

func (p *page) eviction(g *gangReport) {
	when := "now"
	switch after, notice := *g.AfterSeconds, g.NoticeSeconds; {
	case notice > 0 && after > notice:
		when = fmt.Sprintf("after %s, the last %s of it under notice", after, notice)
	case notice > 0:
		when = fmt.Sprintf("after %s of notice", notice)
	case after > 0:
		when = "after " + after.String()
	}
	p.line("%s would lose %s, %s", g.id.Qualified(), p.pods(g, podReport.node), when)
	p.line("  %s: %s", g.Reason, g.Message)
	if slices.ContainsFunc(g.Pods, func(pod podReport) bool { return pod.RestartsOn != "" }) {
		p.line("  It would start again with %s", p.pods(g, func(pod podReport) types.NodeName { return pod.RestartsOn }))
	}
}

func (pod podReport) node() types.NodeName { return pod.Node }

// pods counts those that have a node, and lists the nodes in the order of ranks.
func (p *page) pods(g *gangReport, nodeOf func(podReport) types.NodeName) string {
	var total int
	var nodes []string
	counts := map[string]int{}
	for _, pod := range g.Pods {
		if node := string(nodeOf(pod)); node != "" {
			total, counts[node] = total+1, counts[node]+1
			if counts[node] == 1 {
				nodes = append(nodes, node)
			}
		}
	}
	for i, node := range nodes {
		if counts[node] > 1 && len(nodes) > 1 {
			nodes[i] += fmt.Sprintf(" (%d)", counts[node])
		}
	}
	return explain.Count(total, "pod") + " on " + listNodes(nodes)
}

func listNodes(nodes []string) string {
	if len(nodes) > mostNodes {
		nodes = append(nodes[:mostNodes:mostNodes], "and "+explain.Count(len(nodes)-mostNodes, "more node"))
	}
	return strings.Join(nodes, ", ")
}

func (p *page) podTable(g *gangReport) {
	var table show.Table
	for _, pod := range g.Pods {
		table.Rows = append(table.Rows, []string{"    " + pod.Name, cmp.Or(string(pod.Node), "-"), strings.Join(pod.Devices, ",")})
	}
	_ = table.Write(p) // A builder takes every write.
}

func (p *page) queues(queues []queueReport) {
	if len(queues) == 0 {
		return
	}
	p.line("Queues, at the end of the time that this looks ahead:")
	table := show.Table{Header: []string{"QUEUE", "QUOTA", "ENTITLED", "ALLOCATED", "WAITING", "STATE"}}
	cells := func(s *v1alpha1.QueueStatus) []string {
		const gpu = v1alpha1.Resource("gpu")
		state := s.Conditions[0].Reason
		if message := s.Conditions[0].Message; message != "" {
			state += ": " + message
		}
		return []string{string(s.Quota[gpu]), string(s.Entitlement[gpu]), string(s.Used[gpu]), string(s.Waiting[gpu]), state}
	}
	for _, q := range queues {
		name, row := string(q.Name), cells(q.With)
		if q.Without == nil {
			name += " (new)"
		} else {
			for i, without := range cells(q.Without)[:4] {
				if without != row[i] {
					row[i] = without + " -> " + row[i]
				}
			}
		}
		table.Rows = append(table.Rows, append([]string{name}, row...))
	}
	_ = table.Write(p) // A builder takes every write.
	p.WriteString("\n")
}

func (p *page) bookings(bookings []bookingReport) {
	for _, b := range bookings {
		var nodes []string
		for _, node := range b.Status.Nodes {
			nodes = append(nodes, node.Name)
		}
		switch {
		case b.Refused:
			p.line("booking %s would be refused.", b.Name)
		case b.Status.Phase == v1alpha1.BookingEnded:
			p.line("booking %s has ended.", b.Name)
		default:
			p.line("booking %s would be accepted, on %s", b.Name, listNodes(nodes))
		}
		if b.Status.Reason != "" {
			p.line("  %s: %s", b.Status.Reason, b.Status.Message)
		}
		p.WriteString("\n")
	}
}
