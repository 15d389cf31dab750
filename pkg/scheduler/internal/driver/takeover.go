package driver

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// start runs once this process leads. It empties the inbox and then posts all that the standby has not read, so nothing is missed.
func (d *driver) start() {
	gangs := make(chan []*v1alpha1.Gang, 1)
	go func() { gangs <- d.loadGangs() }()
	d.standby.stop()
	d.keepWarm(d.ctx) // This opens the inbox, if the standby had yet to.
	d.catchUp()
	d.keepWarm(d.ctx)
	d.leads.Store(true)
	for _, f := range d.feeds {
		f.replay(d.ctx)
	}
	d.replayDevices()
	d.awaitOwners(d.postUnread())
	stored := <-gangs
	for _, gang := range stored {
		d.inbox.event(event.GangFound{Gang: gang})
		d.groups.Set(types.NamespacedName{Namespace: gang.Namespace, Name: gang.Name}, gang.Status)
	}
	go d.estimator.Run(d.ctx, stored)
	go d.publisher.Run(d.ctx)
	go d.checkOutcomes()
	go d.writer.Run(d.ctx)
	go d.tainter.Run(d.ctx)
	go d.scaleDown.Run(d.ctx)
	d.groups.Start(d.ctx)
}
