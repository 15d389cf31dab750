package profiles

import (
	"fmt"

	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"sigs.k8s.io/yaml"
)

// Decode reads and validates a configuration as the scheduler would, with its defaults.
func Decode(text []byte) (*schedulerconfig.KubeSchedulerConfiguration, error) {
	InstallDefaults("")
	// The decoder would take YAML that begins with a brace for JSON.
	text, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, fmt.Errorf("it is no valid KubeSchedulerConfiguration: %.500w", err)
	}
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
