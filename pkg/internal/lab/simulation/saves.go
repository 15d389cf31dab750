package simulation

import "github.com/muster-scheduler/muster/pkg/internal/core/engine/event"

// save is the next that a pod will report, unless the run in that row of the placements has ended by then.
type save struct {
	pod *pod
	row int
}

// start begins a pod's run. The first pod of a job speaks for all, and says at once that it goes on from saved work.
func (d *driver) start(p *pod) {
	d.begin(p)
	if d.ReportSaves && p.rank == 0 {
		d.saves.Add(d.Now(), save{p, p.row})
	}
}

// reportSaves tells the engine of those since its last step. They matter only to its decisions, and so do not stop the clock.
func (d *driver) reportSaves() (events []event.Event) {
	for s := range d.saves.TakeDue(d.Now()) {
		p, now := s.pod, d.seconds()
		if p.row != s.row {
			continue
		}
		done := p.work.doneAt(now)
		saved, object := d.Costs.saved(done), *p.object
		object.Saved = d.Now().Add(-realTime.Real(p.work.timeFor(done - saved)))
		p.object, events = &object, append(events, event.PodSet{Pod: &object})
		d.saves.Add(d.Now().Add(realTime.Real(max(1, p.work.timeUntil(now, saved+d.Costs.CheckpointEvery)))), s)
	}
	return events
}
