package arguments

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/config"
)

// defaultBindingTimeout is kube-scheduler's.
const defaultBindingTimeout = 10 * time.Minute

// Devices says how GPUs are packed, and how long a claim may take to bind.
type Devices struct {
	bestFit        bool
	bindingTimeout time.Duration
}

// Name implements Plugin.
func (*Devices) Name() string { return config.DevicesPlugin }

// ApplyPolicy implements Plugin.
func (d *Devices) ApplyPolicy(s *Settings) { s.BestFit, s.BindingTimeout = d.bestFit, d.bindingTimeout }

func newDevices(text []byte) (Plugin, error) {
	args, err := decode[config.DevicesArgs](text)
	if err != nil {
		return nil, err
	}
	var errs field.ErrorList
	if ways := []config.Packing{config.LeastFragmentation, config.BestFit}; args.Packing != "" && !slices.Contains(ways, args.Packing) {
		errs = append(errs, field.NotSupported(field.NewPath("packing"), args.Packing, ways))
	}
	d := &Devices{bestFit: args.Packing == config.BestFit}
	d.bindingTimeout = ptr.Deref(args.BindingTimeout, metav1.Duration{Duration: defaultBindingTimeout}).Duration
	if d.bindingTimeout < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("bindingTimeout"), d.bindingTimeout.String(), "must be at least 1s"))
	}
	return d, errs.ToAggregate()
}
