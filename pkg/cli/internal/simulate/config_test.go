package simulate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

const configHead = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func TestTheShippedConfigurationChangesNothing(t *testing.T) {
	got, _, err := loadConfig("../../../../deploy/scheduler-config.yaml")
	noKinds := cmpopts.IgnoreFields(arguments.Settings{}, "Kinds") // The simulator's jobs have no owners to read.
	if diff := cmp.Diff(new(arguments.Defaults()), got, cmpopts.EquateEmpty(), noKinds); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestFairShareComesFromAnyProfileAndTheRestFromMusters(t *testing.T) {
	got, notes, err := readConfig(strings.NewReader(configHead + `profiles:
- {schedulerName: muster, pluginConfig: [{name: Devices, args: {packing: BestFit}}, {name: NodeAffinity}]}
- {schedulerName: other, pluginConfig: [{name: FairShare, args: {dryRun: true}}, {name: Topology, args: {strategy: Spread}}]}`))
	if err != nil || !got.BestFit || !got.DryRun || got.Spread || fmt.Sprint(notes) != `[the arguments of ["NodeAffinity"] have no effect in a simulation.]` {
		t.Error(got, notes, err)
	}
	if got, _, err := readConfig(strings.NewReader(configHead + "profiles: [{schedulerName: muster-spread}]")); err != nil || !got.Spread {
		t.Error(got, err)
	}
}

func TestDisabledAndMissingPlugins(t *testing.T) {
	got, notes, err := readConfig(strings.NewReader(configHead + `profiles:
- plugins: {multiPoint: {enabled: [{name: Mine}], disabled: [{name: Topology}, {name: FairShare}]}}
  pluginConfig: [{name: Mine, args: {level: 1}}]`))
	if err != nil || !got.Flat || got.HoldOut != 0 || !got.Quotaless ||
		fmt.Sprint(notes) != `[muster does not have the plugin "Mine", so the simulation runs as if it were disabled.]` {
		t.Error(got, notes, err)
	}
}

func TestABadConfigurationIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "must have the kind KubeSchedulerConfiguration",
		"kind: Queue\nspec: {}":    "must have the kind KubeSchedulerConfiguration",
		configHead + "profile: []": `unknown field "profile"`,
		configHead + "profiles: [{schedulerName: a}, {schedulerName: b}]":                     "none named muster",
		configHead + "profiles: [{pluginConfig: [{name: Gang}, {name: Gang}]}]":               "Gang is configured twice",
		configHead + "profiles: [{pluginConfig: [{name: Gang, args: {repairTimeout: 1ms}}]}]": "profiles[0].pluginConfig[0]: arguments of Gang: repairTimeout",
		strings.Repeat("#", maxConfigBytes+1):                                                 "larger than the limit",
	} {
		if _, _, err := readConfig(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.200s: the error is %v", text, err)
		}
	}
}
