package arguments

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Topology names the levels of the fabric, and has the planner rank placements by them.
// Without it, a gang is still kept within the domains that it requires.
type Topology struct {
	levels  []fabric.Key
	spread  bool
	holdOut time.Duration
}

var _ ScorePlugin = &Topology{}

// Name implements Plugin.
func (*Topology) Name() string { return config.TopologyPlugin }

// ApplyPolicy implements Plugin.
func (t *Topology) ApplyPolicy(s *Settings) { s.Levels = t.levels }

// ApplyScore implements ScorePlugin.
func (t *Topology) ApplyScore(s *Settings, weight int32) {
	s.Flat, s.Spread, s.HoldOut, s.TopologyWeight = false, t.spread, t.holdOut, weight
}

func newTopology(text []byte) (Plugin, error) {
	args, err := decode[config.TopologyArgs](text)
	if err != nil {
		return nil, err
	}
	var errs field.ErrorList
	if strategies := []config.Strategy{config.Pack, config.Spread}; args.Strategy != "" && !slices.Contains(strategies, args.Strategy) {
		errs = append(errs, field.NotSupported(field.NewPath("strategy"), args.Strategy, strategies))
	}
	t := &Topology{spread: args.Strategy == config.Spread}
	t.holdOut = ptr.Deref(args.HoldOut, metav1.Duration{Duration: policy.DefaultProfile.HoldOut}).Duration
	if t.holdOut < 0 || t.holdOut > 24*time.Hour {
		errs = append(errs, field.Invalid(field.NewPath("holdOut"), t.holdOut.String(), "must be from 0s to 24h"))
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
		t.levels = append(t.levels, fabric.Key(key))
	}
	return t, errs.ToAggregate()
}
