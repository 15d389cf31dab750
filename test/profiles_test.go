package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

func TestProfiles(t *testing.T) {
	plane := startControlPlane(t)
	const likesN3 = `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 1, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n3]}]}}]}}`

	for name, test := range map[string]struct {
		profile, spec, want string
	}{
		"packs by default":                   {want: "n0 n0"},
		"a preference outranks packing":      {spec: likesN3, want: "n3 n3"},
		"a heavy Topology outranks that":     {profile: "plugins: {score: {enabled: [{name: Topology, weight: 100}]}}", spec: likesN3, want: "n0 n0"},
		"a heavier NodeAffinity wins back":   {profile: "plugins: {multiPoint: {enabled: [{name: Topology, weight: 100}, {name: NodeAffinity, weight: 200}]}}", spec: likesN3, want: "n3 n3"},
		"the Spread strategy parts replicas": {profile: "pluginConfig: [{name: Topology, args: {strategy: Spread}}]", want: "n0 n2"},
		"an upstream scorer can be brought in": {
			profile: `plugins: {score: {enabled: [{name: NodeResourcesFit, weight: 50}]}},
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated, resources: [{name: nvidia.com/gpu, weight: 1}]}}}]`,
			want: "n1 n1",
		},
	} {
		plane.run(t, name, func(c *cluster) {
			c.fleet(2, 2)
			c.submit(gang{name: "busy", pods: 1, gpus: 4, spec: "nodeName: n0"}, gang{name: "j", pods: 2, gpus: 1, spec: test.spec})
			c.schedule(test.profile)
			c.expectOn("j", test.want)
		})
	}

	for profile, want := range map[string]string{"": "a b", "pluginConfig: [{name: Topology, args: {levels: [example.com/rack]}}]": "b c"} {
		plane.run(t, "levels "+want, func(c *cluster) {
			c.node("a", leaf, "1", "example.com/rack", "1")
			c.node("b", leaf, "1", "example.com/rack", "2")
			c.node("c", leaf, "2", "example.com/rack", "2")
			c.submit(gang{name: "j", pods: 2, gpus: 8})
			c.schedule(profile)
			c.expectOn("j", want)
		})
	}

	plane.run(t, "without FairShare, no queue limits a gang", func(c *cluster) {
		c.fleet(1, 1)
		c.apply(queue("small", "limit: {gpu: 1}"))
		c.submit(gang{name: "j", pods: 2, gpus: 4, keys: "muster.dev/queue: small"})
		c.schedule("plugins: {multiPoint: {disabled: [{name: FairShare}]}}")
		c.expectOn("j", "n0 n0")
	})

	plane.run(t, "the API server answers a second bind as Gang expects", func(c *cluster) {
		c.submit(gang{name: "j", pods: 1, spec: "nodeName: n0"})
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "j-0"}, Target: corev1.ObjectReference{Kind: "Node", Name: "n0"}}
		err := c.client.CoreV1().Pods(c.namespace).Bind(c.t.Context(), binding, metav1.CreateOptions{})
		if !apierrors.IsConflict(err) || !strings.HasSuffix(err.Error(), `is already assigned to node "n0"`) {
			c.t.Errorf("it gave %v", err)
		}
	})

	plane.run(t, "the shipped file has the default plugins and weights", func(c *cluster) {
		effective := func(flags ...string) (config configv1.KubeSchedulerConfiguration) {
			path := filepath.Join(c.t.TempDir(), "effective.yaml")
			check(c.t, c.schedule("", append(flags, "--write-config-to", path)...).Wait())
			check(c.t, yaml.Unmarshal([]byte(read(c.t, path)), &config))
			for i := range config.Profiles {
				config.Profiles[i].PluginConfig = nil // The file spells out what the default leaves unsaid.
			}
			return config
		}
		if diff := cmp.Diff(effective(), effective("--config", "../deploy/scheduler-config.yaml")); diff != "" {
			c.t.Error(diff)
		}
	})

	for profile, want := range map[string]string{
		"pluginConfig: [{name: Topology, args: {strategy: Tight}}]":            `profiles[0].pluginConfig[0]: arguments of Topology: strategy: Unsupported value: "Tight"`,
		"pluginConfig: [{name: Topology, args: {level: [rack]}}]":              `arguments of Topology: unknown field "level"`,
		"pluginConfig: [{name: Topology, args: {levels: rack}}]":               `arguments of Topology: levels: Invalid value: "rack"`,
		"pluginConfig: [{name: Topology, args: {levels: [a, a, a b]}}]":        `levels[1]: Duplicate value: "a", levels[2]: Invalid value: "a b"`,
		"pluginConfig: [{name: Gang, args: {repairTimeout: soon}}]":            `arguments of Gang: repairTimeout: Invalid value: "soon"`,
		"pluginConfig: [{name: Gang, args: {keepRoomFor: -1s}}]":               `keepRoomFor: Invalid value: "-1s": must not be negative`,
		"pluginConfig: [{name: FairShare, args: {evictionsPerMinute: -1}}]":    `arguments of FairShare: evictionsPerMinute: Invalid value: -1`,
		"pluginConfig: [{name: FairShare, args: {quarantinePercent: 101}}]":    `quarantinePercent: Invalid value: 101: must be from 0 to 100`,
		"pluginConfig: [{name: FairShare, args: {prefetchPods: -1}}]":          `prefetchPods: Invalid value: -1: must not be negative`,
		"pluginConfig: [{name: ModelWeights, args: {weight: 5}}]":              "it takes no arguments",
		"pluginConfig: [{name: Devices, args: {packing: Tight}}]":              `arguments of Devices: packing: Unsupported value: "Tight"`,
		"pluginConfig: [{name: Devices, args: {bindingTimeout: 0s}}]":          `bindingTimeout: Invalid value: "0s": must be at least 1s`,
		"pluginConfig: [{name: FairShare, args: {gpuResources: {cpu: 1}}}]":    `gpuResources[cpu]: Invalid value: "cpu": must be an extended resource`,
		"pluginConfig: [{name: FairShare, args: {gpuResources: {a.io/b: 2}}}]": `gpuResources[a.io/b]: Invalid value: "2": must be from 0 to 1`,
		"plugins: {multiPoint: {disabled: [{name: Devices}]}}":                 "profiles[0].plugins: Devices must be enabled at",
		"pluginConfig: [{name: Topolgy, args: {strategy: Pack}}]":              `profiles[0].pluginConfig[0].name: there is no plugin "Topolgy"`,
		"plugins: {permit: {disabled: [{name: Gang}]}}":                        "profiles[0].plugins: Gang must be enabled at",
		"plugins: {multiPoint: {enabled: [{name: DefaultPreemption}]}}":        "DefaultPreemption must not be enabled",
	} {
		t.Run("refuses "+profile, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), binary(t, "muster-scheduler"), "--kubeconfig", plane.kubeconfig, "--secure-port=0",
				"--config", configFile(t, "profiles: [{schedulerName: muster, "+profile+"}]")).CombinedOutput()
			if err == nil {
				t.Error("it started")
			}
			contains(t, strings.ReplaceAll(string(output), `\"`, `"`), want)
		})
	}
}
