package book

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// now is a Wednesday.
var now = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// booking asks for so many pods, and has had so many accepted.
func booking(phase v1alpha1.BookingPhase, reason v1alpha1.BookingReason, asked, accepted int) *v1alpha1.Booking {
	spec := v1alpha1.BookingSpec{Queue: "vision", Pods: asked, GPUs: 8, Start: metav1.NewTime(now), Duration: metav1.Duration{Duration: time.Hour}, Product: "H100"}
	b := &v1alpha1.Booking{ObjectMeta: metav1.ObjectMeta{Name: "deadline"}, Spec: spec, Status: v1alpha1.BookingStatus{Phase: phase, Reason: reason, Message: "its words"}}
	for i := range accepted {
		spec.Pods, b.Status.Accepted = accepted, &spec
		b.Status.Nodes = append(b.Status.Nodes, v1alpha1.BookedNode{Name: fmt.Sprint("n", i), GPUs: 8})
	}
	return b
}

func TestWhatIsAskedFor(t *testing.T) {
	const whole = "--queue=vision --pods=16 --gpus=8 --start=tuesday_08:00 --duration=2_days"
	const asked = "128 GPUs (16 × 8) in queue vision, from Tue 2030-01-08 08:00 UTC to Thu 2030-01-10 08:00 UTC"
	changeRefused := booking(v1alpha1.BookingAccepted, v1alpha1.BookingTooLarge, 99, 2)
	for _, test := range []struct {
		existing   *v1alpha1.Booking
		line, want string
	}{
		{nil, whole, asked},
		{nil, whole + " --topology-required=spine --product=H100", "128 GPUs (16 × 8) of H100 within one spine in queue"},
		{changeRefused, whole, asked},
		{changeRefused, "--duration=3h", "16 GPUs (2 × 8) of H100 in queue vision, from Wed 2030-01-02 12:00 UTC to Wed 2030-01-02 15:00 UTC"},
		{changeRefused, "--product=", "16 GPUs (2 × 8) in queue"},
		{changeRefused, whole + " --queue=speech", "booking deadline is for queue vision; choose another name"},
		{booking(v1alpha1.BookingRefused, v1alpha1.BookingQueueMissing, 2, 0), "--queue=speech", "in queue speech"},
		{nil, "--queue=vision --gpus=128 --start=now", "needs --pods, --duration; 128 GPUs on nodes of 8 are --pods 16 --gpus 8"},
		{nil, whole + " --queue=_", "--queue is empty"},
		{nil, whole + " --pods=0", "--pods is 0"},
		{nil, whole + " --gpus=-8", "--gpus is -8"},
		{nil, whole + " --start=", `--start is ""`},
		{nil, whole + " --duration=2", `--duration is "2"`},
		{nil, whole + " --duration=2y", `--duration is "2y"`},
	} {
		flags := pflag.NewFlagSet("book", pflag.PanicOnError)
		wish := newRequest(flags)
		for word := range strings.FieldsSeq(test.line) {
			_ = flags.Parse([]string{strings.ReplaceAll(word, "_", " ")}) // It panics.
		}
		var spec v1alpha1.BookingSpec
		err := wish.read(now)
		if err == nil {
			spec, err = wish.specFor(test.existing)
		}
		got := describe(spec, time.UTC)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s gives %q, want %q", test.line, got, test.want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for want, b := range map[string]*v1alpha1.Booking{
		"It is accepted, on 6 nodes: n0, n1, n2, n3 and 2 more.": booking(v1alpha1.BookingAccepted, "", 6, 6),
		"It is active, on 1 node: n0. LacksNodes: its words.":    booking(v1alpha1.BookingActive, v1alpha1.BookingShort, 1, 1),
		"error: it is refused, as TooLarge: its words.":          booking(v1alpha1.BookingRefused, v1alpha1.BookingTooLarge, 99, 0),
		"error: its words (TooLarge).\nIt is still for 16 GPUs":  booking(v1alpha1.BookingActive, v1alpha1.BookingTooLarge, 99, 2),
		"error: booking deadline has ended":                      booking(v1alpha1.BookingEnded, "", 2, 2),
	} {
		got, err := verdict(b, time.UTC)
		if err != nil {
			got = "error: " + err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
