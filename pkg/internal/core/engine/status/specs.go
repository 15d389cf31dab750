package status

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// GangEdited hands the spec of an object to the gangs that it stands for. An object that someone has deleted is written again.
func (t *Tracker) GangEdited(edit event.GangEdited) {
	r := t.byName[edit.Name]
	// The watch may be behind the list from which the record was restored.
	if r == nil || edit.Generation != 0 && edit.Generation < r.generation {
		return
	}
	r.spec, r.generation = edit.Spec, edit.Generation
	for _, entry := range r.gangs {
		if entry.record == r {
			t.parts.Controls.SetObjectSpec(entry.gang, r.spec)
		}
	}
	if edit.Generation == 0 && r.sum.live > 0 {
		r.published = nil
		t.changed(r)
	}
}
