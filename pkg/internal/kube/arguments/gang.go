package arguments

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// Gang says what makes a gang, and how long one may stay below its minimum.
type Gang struct {
	kinds                                                 *kinds.Catalog
	repairTimeout, keepRoomFor, holdRoomFor, readyTimeout time.Duration
}

// Name implements Plugin.
func (*Gang) Name() string { return config.GangPlugin }

// ApplyPolicy implements Plugin.
func (g *Gang) ApplyPolicy(s *Settings) {
	s.Kinds = g.kinds
	s.RepairTimeout, s.KeepRoomFor, s.HoldRoomFor, s.ReadyTimeout = g.repairTimeout, g.keepRoomFor, g.holdRoomFor, g.readyTimeout
}

func newGang(text []byte) (Plugin, error) {
	args, err := decode[config.GangArgs](text)
	if err != nil {
		return nil, err
	}
	g := &Gang{}
	g.repairTimeout = ptr.Deref(args.RepairTimeout, metav1.Duration{Duration: policy.DefaultProfile.RepairTimeout}).Duration
	g.keepRoomFor = ptr.Deref(args.KeepRoomFor, metav1.Duration{Duration: policy.DefaultProfile.KeepRoomFor}).Duration
	var errs field.ErrorList
	if g.repairTimeout < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("repairTimeout"), g.repairTimeout.String(), "must be at least 1s"))
	}
	if g.keepRoomFor < 0 {
		errs = append(errs, field.Invalid(field.NewPath("keepRoomFor"), g.keepRoomFor.String(), "must not be negative"))
	}
	g.holdRoomFor = ptr.Deref(args.HoldRoomFor, metav1.Duration{Duration: policy.DefaultProfile.HoldRoomFor}).Duration
	if g.holdRoomFor < 0 {
		errs = append(errs, field.Invalid(field.NewPath("holdRoomFor"), g.holdRoomFor.String(), "must not be negative"))
	}
	g.readyTimeout = ptr.Deref(args.ReadyTimeout, metav1.Duration{Duration: policy.DefaultProfile.ReadyTimeout}).Duration
	if g.readyTimeout < 0 || g.readyTimeout > workload.MaxReadyTimeout {
		errs = append(errs, field.Invalid(field.NewPath("readyTimeout"), g.readyTimeout.String(), fmt.Sprintf("must be from 0s to %.0fh", workload.MaxReadyTimeout.Hours())))
	}
	g.kinds, err = kinds.New(args.Kinds)
	return g, errors.Join(errs.ToAggregate(), err)
}
