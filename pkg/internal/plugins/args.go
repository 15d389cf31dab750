package plugins

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
)

const (
	defaultKeepRoomFor        = 30 * time.Second
	defaultRepairTimeout      = 2 * time.Minute
	defaultHalfLife           = 24 * time.Hour
	defaultEvictionsPerMinute = 1000
)

// Settings are what the plugins' arguments come to.
type Settings struct {
	engine.Profile
	engine.Options
}

// Configure writes one plugin's arguments, given as JSON, into the settings. It ignores other people's plugins.
func Configure(settings *Settings, plugin string, args []byte) error {
	var err error
	switch plugin {
	case config.GangPlugin:
		err = configureGang(&settings.Profile, args)
	case config.TopologyPlugin:
		err = configureTopology(&settings.Profile, args)
	case config.FairSharePlugin:
		err = configureFairShare(&settings.Options, args)
	}
	if err != nil {
		return fmt.Errorf("arguments of %s: %w", plugin, err)
	}
	return nil
}

func configureGang(profile *engine.Profile, text []byte) error {
	args, err := decode[config.GangArgs](text)
	if err != nil {
		return err
	}
	profile.RepairTimeout = ptr.Deref(args.RepairTimeout, metav1.Duration{Duration: defaultRepairTimeout}).Duration
	profile.KeepRoomFor = ptr.Deref(args.KeepRoomFor, metav1.Duration{Duration: defaultKeepRoomFor}).Duration
	var errs field.ErrorList
	if profile.RepairTimeout < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("repairTimeout"), profile.RepairTimeout.String(), "must be at least 1s"))
	}
	if profile.KeepRoomFor < 0 {
		errs = append(errs, field.Invalid(field.NewPath("keepRoomFor"), profile.KeepRoomFor.String(), "must not be negative"))
	}
	return errs.ToAggregate()
}

func configureTopology(profile *engine.Profile, text []byte) error {
	args, err := decode[config.TopologyArgs](text)
	if err != nil {
		return err
	}
	var errs field.ErrorList
	if strategies := []config.Strategy{config.Pack, config.Spread}; args.Strategy != "" && !slices.Contains(strategies, args.Strategy) {
		errs = append(errs, field.NotSupported(field.NewPath("strategy"), args.Strategy, strategies))
	}
	profile.Spread, profile.Levels = args.Strategy == config.Spread, nil
	levels := field.NewPath("levels")
	if len(args.Levels) > fabric.MaxSwitchLevels {
		errs = append(errs, field.TooMany(levels, len(args.Levels), fabric.MaxSwitchLevels))
	}
	for i, key := range args.Levels {
		if len(validation.IsQualifiedName(key)) > 0 {
			errs = append(errs, field.Invalid(levels.Index(i), key, "must be the key of a node label"))
		} else if slices.Contains(args.Levels[:i], key) {
			errs = append(errs, field.Duplicate(levels.Index(i), key))
		}
		profile.Levels = append(profile.Levels, fabric.Key(key))
	}
	return errs.ToAggregate()
}

func configureFairShare(options *engine.Options, text []byte) error {
	args, err := decode[config.FairShareArgs](text)
	if err != nil {
		return err
	}
	*options = engine.Options{
		HalfLife:           ptr.Deref(args.HistoryHalfLife, metav1.Duration{Duration: defaultHalfLife}).Duration,
		EvictionsPerMinute: int(ptr.Deref(args.EvictionsPerMinute, defaultEvictionsPerMinute)),
		DryRun:             args.DryRun,
		Consolidate:        args.Consolidate,
	}
	var errs field.ErrorList
	if options.HalfLife < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("historyHalfLife"), options.HalfLife.String(), "must be at least 1s"))
	}
	if options.EvictionsPerMinute < 0 {
		errs = append(errs, field.Invalid(field.NewPath("evictionsPerMinute"), options.EvictionsPerMinute, "must not be negative"))
	}
	return errs.ToAggregate()
}

// decode reads one field at a time, because the error of a field with its own decoder does not name it.
func decode[Args config.GangArgs | config.TopologyArgs | config.FairShareArgs](text []byte) (args Args, err error) {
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

// rawArgs returns the JSON that kube-scheduler passes on for a plugin that it does not know.
func rawArgs(args runtime.Object) []byte {
	if unknown, ok := args.(*runtime.Unknown); ok {
		return unknown.Raw
	}
	return nil
}
