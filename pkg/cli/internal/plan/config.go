package plan

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"

	"github.com/muster-scheduler/muster/pkg/internal/bounded"
	"github.com/muster-scheduler/muster/pkg/internal/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/survey"
)

const (
	emptyConfig    = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration"
	maxConfigBytes = 1 << 20
)

type configuration struct {
	*schedulerconfig.KubeSchedulerConfiguration
	// source completes "the configuration is from ...".
	source string
}

func (c *configuration) serves(pod *corev1.Pod) bool {
	return slices.ContainsFunc(c.Profiles, func(p schedulerconfig.KubeSchedulerProfile) bool { return p.SchedulerName == pod.Spec.SchedulerName })
}

func (c *cluster) loadConfig(ctx context.Context, path string) (*configuration, error) {
	var text []byte
	var err error
	config := &configuration{source: path}
	if path == "" {
		text, config.source, err = c.installedConfig(ctx)
	} else {
		text, err = bounded.ReadFile(path, maxConfigBytes)
	}
	if err != nil {
		return nil, err
	}
	if config.KubeSchedulerConfiguration, err = decodeConfig(text); err != nil {
		return nil, fmt.Errorf("%s: %w", config.source, err)
	}
	for i, extender := range config.Extenders {
		c.notes.add("The extender at %s is not asked, so it may yet refuse these nodes.", extender.URLPrefix)
		config.Extenders[i] = schedulerconfig.Extender{ManagedResources: extender.ManagedResources}
	}
	return config, nil
}

func decodeConfig(text []byte) (*schedulerconfig.KubeSchedulerConfiguration, error) {
	profiles.InstallDefaults("")
	decoded, kind, err := scheme.Codecs.UniversalDecoder().Decode(text, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("it is no valid KubeSchedulerConfiguration: %.500w", err)
	}
	config, is := decoded.(*schedulerconfig.KubeSchedulerConfiguration)
	if !is {
		return nil, fmt.Errorf("it is a %s, and must be a KubeSchedulerConfiguration", kind.Kind)
	}
	config.APIVersion = kind.GroupVersion().String()
	return config, validation.ValidateKubeSchedulerConfiguration(config)
}

func (c *cluster) installedConfig(ctx context.Context) (text []byte, source string, err error) {
	switch found, err := survey.Config(ctx, c.client); {
	case apierrors.IsForbidden(err):
		return []byte(emptyConfig), "Muster's defaults, since you may not list the ConfigMap " + survey.ConfigName, nil
	case err != nil:
		return nil, "", fmt.Errorf("%w; save the scheduler's %s to a file, and give it with --config", err, survey.ConfigKey)
	case found == nil:
		return []byte(emptyConfig), "Muster's defaults, since there is no ConfigMap " + survey.ConfigName, nil
	default:
		return []byte(found.Data[survey.ConfigKey]), "ConfigMap " + nameOf(found).String(), nil
	}
}
