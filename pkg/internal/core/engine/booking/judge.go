package booking

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// lateBy is how far a start may lie before the request and still mean now. Clocks differ, and a request takes time.
const lateBy = time.Minute

// farthestStart catches a mistyped year, which would keep the nodes from autoscalers and from work that cannot be evicted for good.
const farthestStart = 366 * 24 * time.Hour

// judgeAll answers the bookings that are new or changed, the oldest first.
//
// A refusal stands, since one that turned into a yes by itself would evict work for a queue that has made other plans.
// Only a missing queue is waited for: it may have been applied with the booking.
func (bs *Bookings) judgeAll(all []*booking) {
	for _, b := range all {
		queueHasCome := b.refusal != nil && b.refusal.Reason == v1alpha1.BookingQueueMissing && bs.store.Queues.Leaf(quota.Name(b.object.Spec.Queue)) != nil
		if b.judged == b.object.Generation && !queueHasCome {
			continue
		}
		b.refusal = bs.judge(b)
		b.judged = b.object.Generation
		switch {
		case b.refusal == nil:
			bs.advance(all)
			bs.touch(b)
		case b.terms != nil:
			b.refusal.OfChange()
		}
	}
}

// judge gives the booking its terms and its nodes, unless it returns a refusal.
func (bs *Bookings) judge(b *booking) *explain.BookingRefusal {
	spec := b.object.Spec
	if refusal := bs.checkTerms(b, &spec); refusal != nil {
		return refusal
	}
	s, err := bs.newSearch(b, &spec)
	if err != nil {
		return explain.InvalidBooking(err)
	}
	chosen := s.choose(spec.Pods)
	if chosen == nil {
		return s.explainShortage()
	}
	bs.touch(b)
	b.terms, b.gpus, b.lacking = &spec, chosen, 0
	return nil
}

func (bs *Bookings) checkTerms(b *booking, spec *v1alpha1.BookingSpec) *explain.BookingRefusal {
	now, queue, stands := bs.store.Now, quota.Name(spec.Queue), b.stage != void
	// The scheduler may have been away when it was created.
	asked := now
	if created := b.object.CreationTimestamp.Time; b.object.Generation <= 1 && !created.IsZero() {
		asked = created
	}
	keepsItsStart := stands && spec.Start.Equal(&b.terms.Start)
	switch {
	case b.fault != nil:
		return explain.InvalidBooking(b.fault)
	case spec.Pods < 1 || spec.GPUs < 1 || spec.Duration.Duration <= 0:
		return explain.InvalidBooking(errors.New("pods, gpus and duration must be above zero"))
	case bs.store.Options.Quotaless:
		return explain.InvalidBooking(errors.New("this scheduler leaves quota to another program, and so has no queues"))
	case !keepsItsStart && (spec.Start.Add(lateBy).Before(asked) || !spec.End().After(now)):
		return explain.BookingInThePast(spec)
	case spec.Start.After(now.Add(farthestStart)):
		return explain.InvalidBooking(fmt.Errorf("its start, %s, is more than a year away", spec.Start.UTC().Format(time.DateOnly)))
	case bs.store.Queues.Leaf(queue) == nil:
		return explain.BookingWithoutQueue(queue, bs.store.Queues.Exists(queue))
	case !stands && len(bs.standing) >= v1alpha1.MostBookings:
		return explain.TooManyBookings()
	}
	for limitedBy, limit := range bs.store.Queues.GPULimits(queue, currency.ProductOf(spec.Product)) {
		if booked := bs.bookedUnder(limitedBy, b, spec); gpusOf(spec)+booked > limit {
			return explain.BookingOverLimit(gpusOf(spec), booked, limit, limitedBy)
		}
	}
	return nil
}

func gpusOf(spec *v1alpha1.BookingSpec) currency.Milli {
	return currency.Milli(spec.Pods) * currency.Milli(spec.GPUs) * currency.Whole
}

// bookedUnder is the most that other bookings give a queue, and those below it, at any moment of this one.
func (bs *Bookings) bookedUnder(queue quota.Name, b *booking, spec *v1alpha1.BookingSpec) currency.Milli {
	others := slices.DeleteFunc(slices.Clone(bs.standing), func(other *booking) bool { return other == b || !bs.store.Queues.Within(other.queue(), queue) })
	return peak(others, spec, func(other *booking) currency.Milli { return gpusOf(other.terms) })
}

// levels are those of the default profile, or of any other if there is none of that name.
func (bs *Bookings) levels() []fabric.Key {
	if profile, found := bs.store.Profiles[keys.SchedulerName]; found {
		return profile.Levels
	}
	var first string
	var levels []fabric.Key
	for name, profile := range bs.store.Profiles {
		if first == "" || string(name) < first {
			first, levels = string(name), profile.Levels
		}
	}
	return levels
}

// resolveLevel takes a label, or what messages call a level, such as spine.
func (bs *Bookings) resolveLevel(name string) (fabric.Key, error) {
	if name == "" || bs.store.Cluster.HasLabel(fabric.Key(name)) {
		return fabric.Key(name), nil
	}
	var nouns []string
	for _, level := range bs.store.Cluster.Tree(bs.levels(), fabric.Constraints{}).Levels {
		if strings.EqualFold(level.Noun(), name) {
			return level, nil
		}
		nouns = append(nouns, level.Noun())
	}
	if len(nouns) == 0 {
		return "", fmt.Errorf("topologyRequired is %q, and no node has that label", name)
	}
	return "", fmt.Errorf("topologyRequired is %q, and no node has that label; the levels are %s", name, strings.Join(nouns, ", "))
}
