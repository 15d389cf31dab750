package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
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
		"pluginConfig: [{name: Topology, args: {strategy: Tight}}]":         `profiles[0].pluginConfig[0]: arguments of Topology: strategy: Unsupported value: "Tight"`,
		"pluginConfig: [{name: Topology, args: {level: [rack]}}]":           `arguments of Topology: unknown field "level"`,
		"pluginConfig: [{name: Topology, args: {levels: rack}}]":            `arguments of Topology: levels: Invalid value: "rack"`,
		"pluginConfig: [{name: Topology, args: {levels: [a, a, a b]}}]":     `levels[1]: Duplicate value: "a", levels[2]: Invalid value: "a b"`,
		"pluginConfig: [{name: Gang, args: {repairTimeout: soon}}]":         `arguments of Gang: repairTimeout: Invalid value: "soon"`,
		"pluginConfig: [{name: Gang, args: {keepRoomFor: -1s}}]":            `keepRoomFor: Invalid value: "-1s": must not be negative`,
		"pluginConfig: [{name: FairShare, args: {evictionsPerMinute: -1}}]": `arguments of FairShare: evictionsPerMinute: Invalid value: -1`,
		"pluginConfig: [{name: Topolgy, args: {strategy: Pack}}]":           `profiles[0].pluginConfig[0].name: there is no plugin "Topolgy"`,
		"plugins: {permit: {disabled: [{name: Gang}]}}":                     "profiles[0].plugins: Gang must be enabled at",
		"plugins: {multiPoint: {enabled: [{name: DefaultPreemption}]}}":     "DefaultPreemption must not be enabled",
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

func TestManifests(t *testing.T) {
	plane := startControlPlane(t)
	checks := map[string]func(*cluster){
		"gang.yaml":       func(c *cluster) { c.expectSpan(c.bound("hello", 4), corev1.LabelHostname, 1) },
		"topology.yaml":   func(c *cluster) { c.expectSpan(c.bound("one-leaf", 4), leaf, 1) },
		"elastic.yaml":    func(c *cluster) { c.expectSpan(c.bound("elastic", 8), leaf, 1) },
		"serving.yaml":    func(c *cluster) { c.expectSpan(c.bound("serve", 4), leaf, 4) },
		"roles.yaml":      func(c *cluster) { c.expectSpan(append(c.bound("prefill", 2), c.bound("decode", 3)...), spine, 1) },
		"checkpoint.yaml": func(c *cluster) { c.bound("trainer", 2) },
		"queues.yaml":     func(c *cluster) { c.expectQueue("vision", "51.2 0 0 0 0 0 Valid") },
		"segments.yaml": func(c *cluster) {
			nodes := c.bound("pipeline", 6)
			c.expectSpan(nodes, spine, 1)
			c.expectSpan(nodes[:3], leaf, 1)
			c.expectSpan(nodes[3:], leaf, 1)
		},
	}
	paths, err := filepath.Glob("../manifests/*")
	check(t, err)
	if len(paths) != len(checks) {
		t.Fatalf("each of %v needs a check", paths)
	}
	for _, path := range paths {
		plane.run(t, filepath.Base(path), func(c *cluster) {
			c.fleet(4, 4)
			c.schedule("", "--config", "../deploy/scheduler-config.yaml")
			c.apply(read(c.t, path))
			checks[filepath.Base(path)](c)
		})
	}
}
