package plan

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/textfile"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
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
	var text string
	var err error
	config := &configuration{source: path}
	if path == "" {
		text, config.source, err = c.installedConfig(ctx)
	} else {
		text, err = textfile.ReadFile(path, maxConfigBytes)
	}
	if err != nil {
		return nil, err
	}
	config.KubeSchedulerConfiguration, err = profiles.Decode([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.source, err)
	}
	var missing []string
	for _, profile := range config.Profiles {
		for _, plugin := range profiles.OutOfTree(profile) {
			missing = append(missing, plugin)
			c.notes.add("Profile %s enables the plugin %s, which muster does not have. This plan is made without it, so the scheduler may choose other nodes or keep these pods waiting.", profile.SchedulerName, plugin)
		}
	}
	// The installed scheduler has accepted its own file, and may have plugins that it does not enable.
	if err := profiles.CheckNames(config.Profiles, missing); err != nil && path != "" {
		return nil, fmt.Errorf("%s: %w", config.source, err)
	}
	for i, extender := range config.Extenders {
		c.notes.add("The extender at %s is not asked, so it may yet refuse these nodes.", extender.URLPrefix)
		config.Extenders[i] = schedulerconfig.Extender{ManagedResources: extender.ManagedResources}
	}
	return config, nil
}

func (c *cluster) installedConfig(ctx context.Context) (text, source string, err error) {
	switch found, err := survey.Config(ctx, c.client); {
	case apierrors.IsForbidden(err):
		return emptyConfig, "Muster's defaults, since you may not list the ConfigMap " + survey.ConfigName, nil
	case err != nil:
		return "", "", fmt.Errorf("%w; save the scheduler's %s to a file, and give it with --config", err, survey.ConfigKey)
	case found == nil:
		return emptyConfig, "Muster's defaults, since there is no ConfigMap " + survey.ConfigName, nil
	default:
		return found.Data[survey.ConfigKey], "ConfigMap " + nameOf(found).String(), nil
	}
}
