package book

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// The Booking's schema has these bounds.
const mostGPUs, longest = 1024, 366 * 24 * time.Hour

var (
	neededFlags = []string{"queue", "pods", "gpus", "start", "duration"}
	specFlags   = append(slices.Clone(neededFlags), "product", "topology-required")
)

// request is the flags that make up a spec.
type request struct {
	flags           *pflag.FlagSet
	spec            v1alpha1.BookingSpec
	start, duration string
}

func newRequest(flags *pflag.FlagSet) *request {
	r := &request{flags: flags}
	flags.StringVar(&r.spec.Queue, "queue", "", "book for the queue `NAME` and those below it")
	flags.IntVar(&r.spec.Pods, "pods", 0, "book room for `N` pods")
	flags.IntVar(&r.spec.GPUs, "gpus", 0, "book `N` GPUs for each pod, on one node")
	flags.StringVar(&r.start, "start", "", "begin at `TIME`: now, a local date and time, a weekday or a time of day, RFC 3339, or a wait such as 2h or 3d")
	flags.StringVar(&r.duration, "duration", "", "keep the room for `DURATION`, such as 12h or 2d")
	flags.StringVar(&r.spec.Product, "product", "", "take only GPUs of `PRODUCT`, as the label nvidia.com/gpu.product has it")
	flags.StringVar(&r.spec.TopologyRequired, "topology-required", "", "keep the nodes in one domain of `LEVEL`, such as spine, or a node label's key")
	return r
}

// read checks the flags that were given. Whether a start has passed is for the scheduler to say.
func (r *request) read(now time.Time) error {
	start, isTime := times.ReadFuture(r.start, now)
	duration, isDuration := times.ReadDuration(r.duration)
	r.spec.Start, r.spec.Duration.Duration = metav1.NewTime(start.Truncate(time.Second)), duration.Truncate(time.Second)
	r.spec.Queue = strings.TrimSpace(r.spec.Queue)
	switch given := r.flags.Changed; {
	case given("queue") && r.spec.Queue == "":
		return errors.New("--queue is empty; muster queues lists the queues")
	case given("pods") && (r.spec.Pods < 1 || r.spec.Pods > keys.MaxGangSize):
		return fmt.Errorf("--pods is %d; it must be from 1 to %d", r.spec.Pods, keys.MaxGangSize)
	case given("gpus") && (r.spec.GPUs < 1 || r.spec.GPUs > mostGPUs):
		return fmt.Errorf("--gpus is %d; it counts the GPUs of each pod, and must be from 1 to %d", r.spec.GPUs, mostGPUs)
	case given("start") && !isTime:
		return fmt.Errorf("--start is %q; give a time such as now, 'tuesday 08:00', '2030-01-31 22:00' or 2030-01-31T22:00:00Z, or a wait such as 2h or 3d", r.start)
	case given("duration") && (!isDuration || duration < time.Second || duration > longest):
		return fmt.Errorf("--duration is %q; give one such as 90m, 12h or 2d, from 1s to 366d", r.duration)
	}
	return nil
}

// specFor returns what to ask for. A whole command stands by itself, and a part of one changes the booking that exists, which may be nil.
func (r *request) specFor(existing *v1alpha1.Booking) (v1alpha1.BookingSpec, error) {
	missing := slices.DeleteFunc(slices.Clone(neededFlags), r.flags.Changed)
	if existing == nil && len(missing) > 0 {
		return r.spec, fmt.Errorf("a new booking needs --%s; 128 GPUs on nodes of 8 are --pods 16 --gpus 8", strings.Join(missing, ", --"))
	}
	// Bookings have no namespace, so two teams may well think of one name.
	if standing(existing) && r.flags.Changed("queue") && r.spec.Queue != inForce(existing).Queue {
		return r.spec, fmt.Errorf("booking %s is for queue %s; choose another name, or cancel that booking first", existing.Name, inForce(existing).Queue)
	}
	if len(missing) == 0 {
		return r.spec, nil
	}
	spec := inForce(existing)
	r.flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "queue":
			spec.Queue = r.spec.Queue
		case "pods":
			spec.Pods = r.spec.Pods
		case "gpus":
			spec.GPUs = r.spec.GPUs
		case "start":
			spec.Start = r.spec.Start
		case "duration":
			spec.Duration = r.spec.Duration
		case "product":
			spec.Product = r.spec.Product
		case "topology-required":
			spec.TopologyRequired = r.spec.TopologyRequired
		}
	})
	return spec, nil
}

// standing reports whether there is a booking that has room, now or later.
func standing(booking *v1alpha1.Booking) bool {
	return booking != nil && (booking.Status.Phase == v1alpha1.BookingAccepted || booking.Status.Phase == v1alpha1.BookingActive)
}

// inForce is the spec that was accepted, or else the one that was asked for.
func inForce(booking *v1alpha1.Booking) v1alpha1.BookingSpec {
	if accepted := booking.Status.Accepted; accepted != nil {
		return *accepted
	}
	return booking.Spec
}
