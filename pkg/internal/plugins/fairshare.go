package plugins

import (
	"errors"

	"github.com/muster-scheduler/muster/pkg/apis/config"
)

// FairShare stands for queues and eviction in a configuration. It has no extension point: the engine
// orders gangs and chooses victims before any pod enters a scheduling cycle.
type FairShare struct{}

// Name implements fwk.Plugin.
func (*FairShare) Name() string { return config.FairSharePlugin }

func (s *Shared) configureFairShare(args []byte) error {
	var settings Settings
	err := Configure(&settings, config.FairSharePlugin, args)
	switch {
	case err != nil:
		return err
	case !s.stated:
		s.Options, s.stated = settings.Options, len(args) > 0
	case len(args) > 0 && settings.Options != s.Options:
		return errors.New("the arguments of FairShare hold for the whole cluster, and two profiles give different ones")
	}
	return nil
}
