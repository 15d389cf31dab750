package profiles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

func decoded(t *testing.T, profiles string) []schedulerconfig.KubeSchedulerProfile {
	t.Helper()
	file, err := Decode([]byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [" + profiles + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return file.Profiles
}

func TestEachPluginSuppliesItsPart(t *testing.T) {
	const racks = "pluginConfig: [{name: Topology, args: {levels: [rack], strategy: Spread}}], "
	flat := func(s *arguments.Settings) { s.Flat, s.HoldOut, s.TopologyWeight = true, 0, 0 }
	weight7 := func(s *arguments.Settings) { s.TopologyWeight = 7 }
	for profile, change := range map[string]func(*arguments.Settings){
		"": func(*arguments.Settings) {},
		racks + "plugins: {multiPoint: {disabled: [{name: Topology}]}}": flat,
		"plugins: {score: {disabled: [{name: '*'}]}}":                   flat,
		racks + "plugins: {score: {disabled: [{name: Topology}]}}": func(s *arguments.Settings) {
			flat(s)
			s.Levels = []fabric.Key{"rack"}
		},
		"plugins: {multiPoint: {enabled: [{name: Topology, weight: 7}]}}":                                                 weight7,
		"plugins: {score: {disabled: [{name: '*'}], enabled: [{name: Topology, weight: 7}]}}":                             weight7,
		"plugins: {multiPoint: {disabled: [{name: Topology}]}, score: {enabled: [{name: Topology, weight: 7}]}}":          weight7,
		"pluginConfig: [{name: FairShare, args: {dryRun: true}}]":                                                         func(s *arguments.Settings) { s.DryRun = true },
		"pluginConfig: [{name: FairShare, args: {dryRun: true}}], plugins: {multiPoint: {disabled: [{name: FairShare}]}}": func(s *arguments.Settings) { s.Quotaless = true },
		"pluginConfig: [{name: Devices, args: {packing: BestFit}}, {name: Gang, args: {keepRoomFor: 0s}}]": func(s *arguments.Settings) {
			s.BestFit, s.KeepRoomFor = true, 0
		},
	} {
		set, err := Load(decoded(t, "{schedulerName: muster, "+profile+"}"))
		if err != nil {
			t.Fatalf("%s: %v", profile, err)
		}
		want := arguments.Defaults()
		change(&want)
		if diff := cmp.Diff(want, set.Settings["muster"], cmpopts.EquateEmpty(), cmpopts.IgnoreFields(want, "Kinds")); diff != "" {
			t.Errorf("%s:\n%s", profile, diff)
		}
	}
}

func TestFairSharesArgumentsHoldWhicheverProfileGivesThem(t *testing.T) {
	const gives = "pluginConfig: [{name: FairShare, args: {dryRun: true}}]"
	for _, profiles := range []string{
		"{schedulerName: a, " + gives + "}, {schedulerName: b}",
		"{schedulerName: a}, {schedulerName: b, " + gives + "}",
		"{schedulerName: a, " + gives + "}, {schedulerName: b, " + gives + "}",
	} {
		set, err := Load(decoded(t, profiles))
		if err != nil || !set.Options.DryRun || !set.Settings["a"].DryRun || !set.Settings["b"].DryRun {
			t.Errorf("%s: %+v, %v", profiles, set, err)
		}
	}
}

func TestProfilesThatCannotWorkAreRefused(t *testing.T) {
	const noFairShare = "plugins: {multiPoint: {disabled: [{name: FairShare}]}}"
	for profiles, want := range map[string]string{
		"{plugins: {multiPoint: {disabled: [{name: Gang}]}}}":         "profiles[0].plugins: Gang must be enabled at",
		"{plugins: {bind: {disabled: [{name: '*'}]}}}":                "Gang must be enabled at",
		"{plugins: {preBind: {disabled: [{name: Devices}]}}}":         "without the devices that they claim",
		"{plugins: {bind: {enabled: [{name: DefaultBinder}]}}}":       "DefaultBinder must not be enabled",
		"{plugins: {postFilter: {disabled: [{name: FairShare}]}}}":    "FairShare does not extend postFilter",
		"{plugins: {filter: {disabled: [{name: Topology}]}}}":         "Topology does not extend filter",
		"{pluginConfig: [{name: ModelWeights, args: {weight: 1}}]}":   "profiles[0].pluginConfig[0]: ModelWeights: it takes no arguments",
		"{schedulerName: a}, {schedulerName: b, " + noFairShare + "}": "profile a enables it while b disables it",
		"{schedulerName: a, " + noFairShare + "}, {schedulerName: b}": "profile b enables it while a disables it",
		`{schedulerName: a, pluginConfig: [{name: FairShare, args: {dryRun: true}}]}, {schedulerName: b},
 {schedulerName: c, pluginConfig: [{name: FairShare, args: {dryRun: false}}]}`: "two profiles give different ones: a and c",
	} {
		if _, err := Load(decoded(t, profiles)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: the error is %v, want %q", profiles, err, want)
		}
	}
}
