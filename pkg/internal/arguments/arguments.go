// Package arguments turns the plugins' arguments into the engine's settings, for the scheduler and the simulator alike.
package arguments

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/quantity"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Settings are what the plugins' arguments come to.
type Settings struct {
	engine.Profile
	engine.Options
	BindingTimeout time.Duration
	// Kinds is set by the arguments of Gang.
	Kinds *kinds.Catalog
}

// defaultBindingTimeout is kube-scheduler's.
const defaultBindingTimeout = 10 * time.Minute

// Defaults are the settings of a profile that gives no arguments.
func Defaults() Settings {
	return Settings{Profile: engine.DefaultProfile, Options: engine.DefaultOptions, BindingTimeout: defaultBindingTimeout}
}

// Cluster has the arguments of FairShare, which hold for the whole cluster whichever profile gives them.
type Cluster struct {
	Options engine.Options
	// stated is set once a profile has given any.
	stated bool
}

// Add takes in one profile's arguments, which are empty if it gives none.
func (c *Cluster) Add(args []byte) error {
	var settings Settings
	err := Configure(&settings, config.FairSharePlugin, args)
	switch {
	case err != nil:
		return err
	case !c.stated:
		c.Options, c.stated = settings.Options, len(args) > 0
	case len(args) > 0 && !equality.Semantic.DeepEqual(settings.Options, c.Options):
		return errors.New("the arguments of FairShare hold for the whole cluster, and two profiles give different ones")
	}
	return nil
}

// Configure writes one plugin's arguments, given as JSON, into the settings. It ignores other people's plugins.
func Configure(settings *Settings, plugin string, args []byte) error {
	var err error
	switch plugin {
	case config.GangPlugin:
		err = configureGang(settings, args)
	case config.TopologyPlugin:
		err = configureTopology(&settings.Profile, args)
	case config.DevicesPlugin:
		err = configureDevices(settings, args)
	case config.FairSharePlugin:
		err = configureFairShare(&settings.Options, args)
	}
	if err != nil {
		return fmt.Errorf("arguments of %s: %w", plugin, err)
	}
	return nil
}

func configureGang(settings *Settings, text []byte) error {
	profile := &settings.Profile
	args, err := decode[config.GangArgs](text)
	if err != nil {
		return err
	}
	profile.RepairTimeout = ptr.Deref(args.RepairTimeout, metav1.Duration{Duration: engine.DefaultProfile.RepairTimeout}).Duration
	profile.KeepRoomFor = ptr.Deref(args.KeepRoomFor, metav1.Duration{Duration: engine.DefaultProfile.KeepRoomFor}).Duration
	var errs field.ErrorList
	if profile.RepairTimeout < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("repairTimeout"), profile.RepairTimeout.String(), "must be at least 1s"))
	}
	if profile.KeepRoomFor < 0 {
		errs = append(errs, field.Invalid(field.NewPath("keepRoomFor"), profile.KeepRoomFor.String(), "must not be negative"))
	}
	profile.HoldRoomFor = ptr.Deref(args.HoldRoomFor, metav1.Duration{Duration: engine.DefaultProfile.HoldRoomFor}).Duration
	if profile.HoldRoomFor < 0 {
		errs = append(errs, field.Invalid(field.NewPath("holdRoomFor"), profile.HoldRoomFor.String(), "must not be negative"))
	}
	profile.ReadyTimeout = ptr.Deref(args.ReadyTimeout, metav1.Duration{Duration: engine.DefaultProfile.ReadyTimeout}).Duration
	if profile.ReadyTimeout < 0 || profile.ReadyTimeout > workload.MaxReadyTimeout {
		errs = append(errs, field.Invalid(field.NewPath("readyTimeout"), profile.ReadyTimeout.String(), fmt.Sprintf("must be from 0s to %.0fh", workload.MaxReadyTimeout.Hours())))
	}
	settings.Kinds, err = kinds.New(args.Kinds)
	return errors.Join(errs.ToAggregate(), err)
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
	profile.HoldOut = ptr.Deref(args.HoldOut, metav1.Duration{Duration: engine.DefaultProfile.HoldOut}).Duration
	if profile.HoldOut < 0 || profile.HoldOut > 24*time.Hour {
		errs = append(errs, field.Invalid(field.NewPath("holdOut"), profile.HoldOut.String(), "must be from 0s to 24h"))
	}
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

func configureDevices(settings *Settings, text []byte) error {
	args, err := decode[config.DevicesArgs](text)
	if err != nil {
		return err
	}
	var errs field.ErrorList
	if ways := []config.Packing{config.LeastFragmentation, config.BestFit}; args.Packing != "" && !slices.Contains(ways, args.Packing) {
		errs = append(errs, field.NotSupported(field.NewPath("packing"), args.Packing, ways))
	}
	settings.BestFit = args.Packing == config.BestFit
	settings.BindingTimeout = ptr.Deref(args.BindingTimeout, metav1.Duration{Duration: defaultBindingTimeout}).Duration
	if settings.BindingTimeout < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("bindingTimeout"), settings.BindingTimeout.String(), "must be at least 1s"))
	}
	return errs.ToAggregate()
}

// isExtended is the API server's test: a name under a domain other than kubernetes.io, which a quota could name too.
func isExtended(name string) bool {
	return strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix) &&
		!strings.HasPrefix(name, corev1.DefaultResourceRequestsPrefix) && len(validation.IsQualifiedName(corev1.DefaultResourceRequestsPrefix+name)) == 0
}

func readRates(args config.FairShareArgs) (rates currency.Rates, errs field.ErrorList) {
	rates.Resources = map[corev1.ResourceName]currency.Milli{}
	for _, name := range slices.Sorted(maps.Keys(args.GPUResources)) {
		path, worth := field.NewPath("gpuResources").Key(string(name)), args.GPUResources[name]
		switch rates.Resources[name] = currency.Milli(worth.MilliValue()); {
		case !isExtended(string(name)):
			errs = append(errs, field.Invalid(path, name, "must be an extended resource, such as example.com/tpu"))
		case worth.Sign() < 0 || worth.CmpInt64(1) > 0 || worth.Cmp(*resource.NewMilliQuantity(worth.MilliValue(), resource.DecimalSI)) != 0:
			errs = append(errs, field.Invalid(path, worth.String(), "must be from 0 to 1, in steps of 0.001"))
		}
	}
	for i, driver := range args.GPUDrivers {
		if len(validation.IsDNS1123Subdomain(driver)) > 0 {
			errs = append(errs, field.Invalid(field.NewPath("gpuDrivers").Index(i), driver, "must be the name of a DRA driver"))
		}
	}
	rates.Drivers = args.GPUDrivers
	return rates, errs
}

func configureFairShare(options *engine.Options, text []byte) error {
	args, err := decode[config.FairShareArgs](text)
	if err != nil {
		return err
	}
	*options = engine.Options{
		HalfLife:           ptr.Deref(args.HistoryHalfLife, metav1.Duration{Duration: engine.DefaultOptions.HalfLife}).Duration,
		EvictionsPerMinute: int(ptr.Deref(args.EvictionsPerMinute, int32(engine.DefaultOptions.EvictionsPerMinute))),
		QuarantinePercent:  int(ptr.Deref(args.QuarantinePercent, int32(engine.DefaultOptions.QuarantinePercent))),
		PrefetchPods:       int(ptr.Deref(args.PrefetchPods, int32(engine.DefaultOptions.PrefetchPods))),
		PrefetchAfter:      ptr.Deref(args.PrefetchAfter, metav1.Duration{Duration: engine.DefaultOptions.PrefetchAfter}).Duration,
		NodeLostAfter:      ptr.Deref(args.NodeLostAfter, metav1.Duration{Duration: engine.DefaultOptions.NodeLostAfter}).Duration,
		DryRun:             args.DryRun,
		Consolidate:        args.Consolidate,
		Quotaless:          args.Quota == config.ByKueue,
	}
	var errs field.ErrorList
	if options.Rates, errs = readRates(args); options.HalfLife < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("historyHalfLife"), options.HalfLife.String(), "must be at least 1s"))
	}
	if keepers := []config.QuotaKeeper{config.ByMuster, config.ByKueue}; args.Quota != "" && !slices.Contains(keepers, args.Quota) {
		errs = append(errs, field.NotSupported(field.NewPath("quota"), args.Quota, keepers))
	}
	if options.QuarantinePercent < 0 || options.QuarantinePercent > 100 {
		errs = append(errs, field.Invalid(field.NewPath("quarantinePercent"), options.QuarantinePercent, "must be from 0 to 100"))
	}
	if options.PrefetchPods < 0 {
		errs = append(errs, field.Invalid(field.NewPath("prefetchPods"), options.PrefetchPods, "must not be negative"))
	}
	if options.PrefetchAfter < 0 {
		errs = append(errs, field.Invalid(field.NewPath("prefetchAfter"), options.PrefetchAfter.String(), "must not be negative"))
	}
	if options.NodeLostAfter < 0 {
		errs = append(errs, field.Invalid(field.NewPath("nodeLostAfter"), options.NodeLostAfter.String(), "must not be negative"))
	}
	if options.EvictionsPerMinute < 0 {
		errs = append(errs, field.Invalid(field.NewPath("evictionsPerMinute"), options.EvictionsPerMinute, "must not be negative"))
	}
	return errs.ToAggregate()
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
