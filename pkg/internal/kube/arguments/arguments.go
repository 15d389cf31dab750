// Package arguments has the part of each of Muster's plugins that reads its arguments and supplies the engine's policy,
// for the scheduler, muster plan and the simulator alike.
package arguments

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// Plugin is the extension point by which a plugin supplies its part of the engine's policy.
// It is called once at start-up, for each profile that enables the plugin.
type Plugin interface {
	Name() string
	ApplyPolicy(settings *Settings)
}

// ScorePlugin ranks whole placements, where kube-scheduler's Score plugins rank nodes.
// A profile enables, weights and disables it at the score extension point, as it does them.
type ScorePlugin interface {
	Plugin
	ApplyScore(settings *Settings, weight int32)
}

// factories make each plugin from its arguments, which are JSON or empty.
var factories = map[string]func(args []byte) (Plugin, error){
	config.GangPlugin:      newGang,
	config.TopologyPlugin:  newTopology,
	config.DevicesPlugin:   newDevices,
	config.FairSharePlugin: newFairShare,
}

// Names lists the plugins that supply policy.
func Names() []string { return slices.Sorted(maps.Keys(factories)) }

// New makes a plugin that Names lists.
func New(name string, args []byte) (Plugin, error) {
	plugin, err := factories[name](args)
	if err != nil {
		return nil, fmt.Errorf("arguments of %s: %w", name, err)
	}
	return plugin, nil
}

// Settings are what the plugins of a profile supply.
type Settings struct {
	policy.Profile
	policy.Options
	BindingTimeout time.Duration
	// TopologyWeight is what the best place in the fabric is worth against the Score plugins.
	TopologyWeight int32
	Kinds          *kinds.Catalog
}

// Bare is the settings before any plugin has supplied its part: no queues, and no preference in the fabric.
func Bare() Settings {
	bare := Settings{Options: policy.DefaultOptions}
	bare.Flat, bare.Quotaless = true, true
	return bare
}

// Defaults are the settings of a profile that has every plugin and gives no arguments.
func Defaults() Settings {
	return Settings{Profile: policy.DefaultProfile, Options: policy.DefaultOptions, BindingTimeout: defaultBindingTimeout, TopologyWeight: 1}
}

// Configure applies one plugin as a profile does by default. It ignores a plugin that supplies no policy.
func Configure(settings *Settings, name string, args []byte) error {
	if factories[name] == nil {
		return nil
	}
	plugin, err := New(name, args)
	if err != nil {
		return err
	}
	plugin.ApplyPolicy(settings)
	if scorer, scores := plugin.(ScorePlugin); scores {
		scorer.ApplyScore(settings, 1)
	}
	return nil
}

// decode reads one field at a time, because the error of a field with its own decoder does not name it.
func decode[Args config.GangArgs | config.TopologyArgs | config.DevicesArgs | config.FairShareArgs](text []byte) (args Args, err error) {
	if len(text) == 0 {
		return args, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return args, fmt.Errorf("must be a map of fields, not %s", text)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		one, err := json.Marshal(map[string]json.RawMessage{name: fields[name]})
		if err != nil {
			return args, err
		}
		err = quantity.CheckJSON(one, &args)
		if err != nil {
			return args, err
		}
		unknown, err := strictjson.UnmarshalStrict(one, &args)
		if err != nil {
			return args, field.Invalid(field.NewPath(name), fields[name], err.Error()+" (a duration is written as 90s or 2m, and a list as [a, b])")
		}
		if len(unknown) > 0 {
			return args, errors.Join(unknown...)
		}
	}
	return args, nil
}
