// Package plugins joins the engine to kube-scheduler's framework, in both directions: Gang carries
// the engine's placements through the framework, and Rules puts the engine's questions to it.
package plugins

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// bindsInFlight keeps the API server busy without queueing in it. Binds wait their turn in order,
// so a crash finds few gangs half bound.
const bindsInFlight = 32

// Shared is what the plugins of all the profiles in one process have in common.
type Shared struct {
	// Profiles and Options fill up as kube-scheduler makes the plugins.
	Profiles map[workload.Profile]engine.Profile
	Options  engine.Options
	// stated is set once a profile has given FairShare arguments.
	stated bool

	// round is used on the scheduling goroutine only.
	round *Round
	binds *semaphore.Weighted
}

// NewShared returns the state for one scheduler.
func NewShared() *Shared {
	return &Shared{Profiles: map[workload.Profile]engine.Profile{}, binds: semaphore.NewWeighted(bindsInFlight)}
}

// AwaitBinds returns once the binds that are queued now have been sent. Planning further ahead would
// start no pod sooner, and each pod in the queue costs a goroutine and a copy.
func (s *Shared) AwaitBinds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // Binds that hang must not stop all decisions.
	defer cancel()
	if s.binds.Acquire(ctx, 1) == nil {
		s.binds.Release(1)
	}
}

// Register adds the plugins to kube-scheduler's registry.
func (s *Shared) Register(registry frameworkruntime.Registry) error {
	return registry.Merge(frameworkruntime.Registry{
		config.GangPlugin: func(_ context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			return &Gang{handle: handle, shared: s}, s.configure(handle, config.GangPlugin, args)
		},
		config.TopologyPlugin: func(_ context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			return &Topology{}, s.configure(handle, config.TopologyPlugin, args)
		},
		config.FairSharePlugin: func(_ context.Context, args runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
			return &FairShare{}, s.configureFairShare(rawArgs(args))
		},
	})
}

func (s *Shared) configure(handle fwk.Handle, plugin string, args runtime.Object) error {
	name := workload.Profile(handle.ProfileName())
	settings := Settings{Profile: s.Profiles[name]}
	err := Configure(&settings, plugin, rawArgs(args))
	s.Profiles[name] = settings.Profile
	return err
}
