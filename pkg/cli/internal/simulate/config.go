package simulate

import (
	"fmt"
	"io"
	"os"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/textfile"
)

const maxConfigBytes = 1 << 20

func loadConfig(path string) (settings *arguments.Settings, notes []string, err error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	settings, notes, err = readConfig(in)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, notes, nil
}

// readConfig checks every profile, and returns the settings of muster or of the only one, with notes on what has no effect.
func readConfig(in io.Reader) (settings *arguments.Settings, notes []string, err error) {
	text, err := textfile.Read(in, maxConfigBytes)
	if err != nil {
		return nil, nil, err
	}
	var file configv1.KubeSchedulerConfiguration
	err = yaml.UnmarshalStrict([]byte(text), &file)
	if kind := configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"); (err == nil || file.Kind != "") && file.GroupVersionKind() != kind {
		err = fmt.Errorf("must have the kind %s and the apiVersion %s", kind.Kind, kind.GroupVersion())
	}
	if err != nil || len(file.Profiles) == 0 {
		return nil, nil, err
	}
	for i, profile := range file.Profiles {
		for j, plugin := range profile.PluginConfig {
			if slices.ContainsFunc(profile.PluginConfig[:j], func(c configv1.PluginConfig) bool { return c.Name == plugin.Name }) {
				return nil, nil, fmt.Errorf("profiles[%d].pluginConfig[%d]: %s is configured twice", i, j, plugin.Name)
			}
		}
	}
	complete, err := profiles.Decode([]byte(text))
	if err != nil {
		return nil, nil, err
	}
	policy, err := profiles.Load(complete.Profiles)
	if err != nil {
		return nil, nil, err
	}
	for i, profile := range complete.Profiles {
		if profile.SchedulerName == keys.SchedulerName || len(complete.Profiles) == 1 {
			return new(policy.Settings[workload.Profile(profile.SchedulerName)]), notesOn(file.Profiles[i], profiles.OutOfTree(profile)), nil
		}
	}
	return nil, nil, fmt.Errorf("has %d profiles and none named %s; keep only the one to simulate", len(file.Profiles), keys.SchedulerName)
}

// notesOn says what of a profile, as it was written, a simulation leaves out.
func notesOn(profile configv1.KubeSchedulerProfile, outOfTree []string) (notes []string) {
	for _, plugin := range outOfTree {
		notes = append(notes, fmt.Sprintf("muster does not have the plugin %q, so the simulation runs as if it were disabled.", plugin))
	}
	var ignored []string
	for _, plugin := range profile.PluginConfig {
		if !slices.Contains(arguments.Names(), plugin.Name) && !slices.Contains(outOfTree, plugin.Name) {
			ignored = append(ignored, plugin.Name)
		}
	}
	if len(ignored) > 0 {
		notes = append(notes, fmt.Sprintf("the arguments of %q have no effect in a simulation.", ignored))
	}
	return notes
}
