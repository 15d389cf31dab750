package e2e

import (
	"fmt"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// hostileUser has markup, and a character that reverses the text after it.
const hostileUser = "<img src=leak onerror=alert(1)>\u202e王芳"

// newPeopledCluster has users, budgets, bookings and maintenance. Its timeline ends 100 hours from now.
func newPeopledCluster() *cannedCluster {
	now := time.Now()
	after := func(hours float64) metav1.Time {
		return metav1.NewTime(now.Add(time.Duration(hours * float64(time.Hour))))
	}
	nodes := []any{cannedNode("free", nil)}
	for i := range 3 {
		node := cannedNode(fmt.Sprint("due-", i), nil)
		node.Annotations = map[string]string{string(keys.DrainAt): after(21).Format(time.RFC3339), string(keys.DrainUntil): after(42).Format(time.RFC3339)}
		nodes = append(nodes, node)
	}
	drained := cannedNode("drained", nil)
	drained.Annotations = map[string]string{string(keys.DrainAt): "now"}

	budgeted := func(name string, spent float64, reason string) *v1alpha1.Queue {
		return &v1alpha1.Queue{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.QueueSpec{Budget: &v1alpha1.Budget{GPUHours: 1000, Period: v1alpha1.Month}},
			Status: v1alpha1.QueueStatus{
				Budget:     &v1alpha1.BudgetStatus{SpentGPUHours: spent, PeriodEnd: after(200)},
				Conditions: []metav1.Condition{{Type: v1alpha1.QueueValid, Reason: "Valid"}, {Type: v1alpha1.QueueWithinBudget, Reason: reason}},
			},
		}
	}
	low, spent := budgeted("team-0", 999, v1alpha1.BudgetLow), budgeted("team-1", 1010, v1alpha1.BudgetSpent)
	low.Spec.PerUserLimit, spent.Spec.Hold = map[v1alpha1.Resource]v1alpha1.Amount{"gpu": "8"}, true

	next, late, paused := cannedWaiter("next", 0), cannedWaiter("late", 0), cannedWaiter("paused", 0)
	next.Status.User, next.Status.ExpectedStart = "alice", &v1alpha1.ExpectedStart{Median: after(3.2), P90: after(8.8)}
	late.Status.User = hostileUser
	paused.Status.User, paused.Status.Phase, paused.Spec.Hold = "سارة", v1alpha1.GangHeld, true

	booking := func(name string, from, to float64, status v1alpha1.BookingStatus) any {
		return &v1alpha1.Booking{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Status: status,
			Spec: v1alpha1.BookingSpec{Queue: "team-0", Pods: 2, GPUs: 8, Start: after(from), Duration: metav1.Duration{Duration: after(to).Sub(after(from).Time)}},
		}
	}
	canned := cannedClusterOf(append(nodes, drained), nil, nil, []any{low, spent}, []any{next, late, paused})
	canned.lists["bookings"] = cannedList(v1alpha1.GroupVersion.String(), "BookingList", []any{
		booking("over", -9, -1, v1alpha1.BookingStatus{Phase: v1alpha1.BookingEnded}),
		booking("course", -1, 10.5, v1alpha1.BookingStatus{Phase: v1alpha1.BookingActive}),
		booking("deadline", 52.5, 100, v1alpha1.BookingStatus{Phase: v1alpha1.BookingAccepted}),
		booking("clash", 63, 5000, v1alpha1.BookingStatus{Phase: v1alpha1.BookingRefused, Reason: v1alpha1.BookingOverlaps, Message: hostileUser}),
	})
	return canned
}

// timelineBars gives each bar's start and end on the screen, in percent of its track.
const timelineBars = `$$('#bookings .track i').map(bar => {
	const [own, track] = [bar, bar.parentNode].map(part => part.getBoundingClientRect());
	return [own.left, own.right].map(x => Math.round(100 * (x - track.left) / track.width)).join('-');
}).join()`

func (b *browserTab) showsPeopleAndTime() {
	b.shows("#waiting", "team-0 alice 8 GPUs", "Expected start: median in 3 h; 90th percentile in 9 h", "Expected start: unknown",
		hostileUser, "سارة 8 GPUs Held", "muster resume gang/paused -n work")
	b.shows("#queues", "Budget low Spent 999 of the month’s 1,000 GPU-hours (99%) At most 8 GPUs for each user", "Held Budget spent Spent 1,010")
	b.shows("#bookings", "Maintenance drained 8 GPUs Until cancelled", "course 0 team-0 16 GPUs Active", "Maintenance due-0, due-1 and 1 more 24 GPUs",
		"deadline 0 team-0 16 GPUs Accepted", "Refused OverlapsBooking", hostileUser)
	b.await(timelineBars, "0-100,0-10,20-40,50-95,60-100")
	b.await(`$$('main img').length`, "0")
	// What follows the name is still to the right of it.
	b.await(`$$('#waiting .user').every(name => name.getBoundingClientRect().right <= name.parentNode.nextSibling.getBoundingClientRect().left)`, "true")

	const waiting = `$$('#waiting li').map(gang => gang.querySelector('bdi').innerText).join()`
	b.eval(`$$('#waiting .user').find(name => name.textContent.startsWith('<')).click()`)
	b.await(waiting, "work/late")
	b.press(kb.Escape)
	b.find("team:team-1")
	b.await(`$$('#bookings li').length`, "2") // Maintenance concerns every team.
	b.press(kb.Escape)
	b.do(chromedp.EmulateViewport(380, 700))
	b.await(`[$$('#bookings li').length, document.documentElement.scrollWidth <= innerWidth].join()`, "5,true")
}
