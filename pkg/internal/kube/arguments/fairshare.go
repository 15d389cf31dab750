package arguments

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// FairShare brings queues, quota, and eviction to make room. What it supplies holds for the whole cluster.
type FairShare struct {
	options policy.Options
}

// Name implements Plugin.
func (*FairShare) Name() string { return config.FairSharePlugin }

// ApplyPolicy implements Plugin.
func (f *FairShare) ApplyPolicy(s *Settings) { s.Options = f.options }

func newFairShare(text []byte) (Plugin, error) {
	args, err := decode[config.FairShareArgs](text)
	if err != nil {
		return nil, err
	}
	options := policy.Options{
		HalfLife:           ptr.Deref(args.HistoryHalfLife, metav1.Duration{Duration: policy.DefaultOptions.HalfLife}).Duration,
		Setback:            ptr.Deref(args.Setback, metav1.Duration{Duration: policy.DefaultOptions.Setback}).Duration,
		EvictionsPerMinute: int(ptr.Deref(args.EvictionsPerMinute, int32(policy.DefaultOptions.EvictionsPerMinute))),
		QuarantinePercent:  int(ptr.Deref(args.QuarantinePercent, int32(policy.DefaultOptions.QuarantinePercent))),
		PrefetchPods:       int(ptr.Deref(args.PrefetchPods, int32(policy.DefaultOptions.PrefetchPods))),
		PrefetchAfter:      ptr.Deref(args.PrefetchAfter, metav1.Duration{Duration: policy.DefaultOptions.PrefetchAfter}).Duration,
		NodeLostAfter:      ptr.Deref(args.NodeLostAfter, metav1.Duration{Duration: policy.DefaultOptions.NodeLostAfter}).Duration,
		NewNodesTimeout:    ptr.Deref(args.NewNodesTimeout, metav1.Duration{Duration: policy.DefaultOptions.NewNodesTimeout}).Duration,
		ProvisioningClass:  ptr.Deref(args.ProvisioningClass, policy.DefaultProvisioningClass),
		DryRun:             args.DryRun,
		Consolidate:        args.Consolidate,
		Quotaless:          args.Quota == config.ByKueue,
	}
	var errs field.ErrorList
	options.Rates, errs = readRates(args)
	if options.HalfLife < time.Second {
		errs = append(errs, field.Invalid(field.NewPath("historyHalfLife"), options.HalfLife.String(), "must be at least 1s"))
	}
	if options.Setback < 0 || options.Setback > 168*time.Hour {
		errs = append(errs, field.Invalid(field.NewPath("setback"), options.Setback.String(), "must be from 0s to 168h"))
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
	if timeout := options.NewNodesTimeout; timeout != 0 && (timeout < time.Second || timeout > 24*time.Hour) {
		errs = append(errs, field.Invalid(field.NewPath("newNodesTimeout"), timeout.String(), "must be 0s, or from 1s to 24h"))
	}
	if class := options.ProvisioningClass; class != "" && len(validation.IsDNS1123Subdomain(class)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("provisioningClass"), class, "must be a DNS subdomain, or empty"))
	}
	if options.EvictionsPerMinute < 0 {
		errs = append(errs, field.Invalid(field.NewPath("evictionsPerMinute"), options.EvictionsPerMinute, "must not be negative"))
	}
	return &FairShare{options}, errs.ToAggregate()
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
		rates.Resources[name] = currency.Milli(worth.MilliValue())
		switch {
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
