package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGeneratedManifestsAreCurrent(t *testing.T) {
	installer(t, "", "helm")
	fresh := t.TempDir()
	check(t, os.CopyFS(fresh, os.DirFS("../deploy")))
	mustPrint(t, exec.Command("../hack/manifests.sh", fresh))
	check(t, fs.WalkDir(os.DirFS(fresh), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if diff := cmp.Diff(read(t, filepath.Join("../deploy", path)), read(t, filepath.Join(fresh, path))); diff != "" {
				t.Errorf("deploy/%s is stale; run make manifests:\n%s", path, diff)
			}
		}
		return err
	}))
}

func renderChart(t testing.TB, values string, flags ...string) (string, error) {
	t.Helper()
	args := []string{"template", "muster", chartFolder, "--kube-version=1.34.1-eks-113cf36", "--namespace=2024", "-f", file(t, "images.yaml", "image: {repository: example.com/ml}"), "-f", file(t, "values.yaml", values)}
	output, err := installer(t, "", "helm", append(args, flags...)...).CombinedOutput()
	return string(output), err
}

func TestChartValues(t *testing.T) {
	mustPrint(t, installer(t, "", "helm", "lint", "--strict", chartFolder, chartImages))
	for values, test := range map[string]struct{ has, lacks []string }{
		"": {
			has:   []string{`image: "example.com/ml/muster-agent:0.1.0"`, `namespace: "2024"`, "system:serviceaccount:2024:muster-agent", "system:serviceaccount:2024:muster-scheduler"},
			lacks: []string{"serviceaccount:kube-system", "system:kube-scheduler", "secrets", "SYS_ADMIN", "privileged"},
		},
		`image: {repository: "localhost:5000/", tag: "1.10", pullSecrets: [login]}`: {has: []string{`"localhost:5000/muster-scheduler:1.10"`, "imagePullSecrets:\n      - name: login"}},
		"{agent: {enabled: false}, crds: {install: false}, scheduler: {prefetch: false}}": {
			has: []string{"kind: Deployment"}, lacks: []string{"component: agent", "kind: CustomResourceDefinition", "muster-scheduler-prefetch"},
		},
		"agent: {nodeSelector: {pool: gpu}, mig: true, runtimeClassName: nvidia, kubeletRoot: /data/kubelet/}": {
			has:   []string{"pool: gpu", "add: [SYS_ADMIN]", "NVIDIA_MIG_MONITOR_DEVICES", "runtimeClassName: nvidia", `"/data/kubelet/pod-resources"`},
			lacks: []string{"nodeAffinity"},
		},
		"agent: {privileged: true, env: [{name: A, value: b}], extraVolumes: [{name: driver, hostPath: {path: /driver}}], extraVolumeMounts: [{name: driver, mountPath: /usr/local/nvidia}]}": {
			has: []string{"privileged: true", "- name: A", "path: /driver", "mountPath: /usr/local/nvidia"},
		},
		"scheduler: {tolerations: [{key: mine, operator: Exists}]}":                     {has: []string{"key: mine\n        operator: Exists\n      - effect: NoSchedule\n        key: muster.dev/held"}},
		"extraWorkloads: [{apiGroups: [example.com], resources: [trainings]}]":          {has: []string{`{apiGroups: ["example.com"], resources: ["trainings"], verbs: [get, list, watch]}`}},
		`scheduler: {podLabels: {app.kubernetes.io/name: mine}, extraArgs: ["-v: #2"]}`: {has: []string{`- "-v: #2"`}, lacks: []string{"mine"}},
		"scheduler: {resources: {limits: null}, config: {profiles: [{pluginConfig: [{name: FairShare, args: {evictionsPerMinute: 2000000}}]}]}}": {
			has: []string{"evictionsPerMinute: 2000000", "kind: KubeSchedulerConfiguration"}, lacks: []string{"8Gi"},
		},
	} {
		output, err := renderChart(t, values)
		if err != nil {
			t.Fatalf("%s: %v\n%s", values, err, output)
		}
		contains(t, output, test.has...)
		for _, text := range test.lacks {
			if strings.Contains(output, text) {
				t.Errorf("%s gives %q", values, text)
			}
		}
	}

	t.Run("the plain manifest has no hook", func(t *testing.T) {
		if strings.Contains(read(t, "../deploy/muster.yaml"), "helm.sh/hook") {
			t.Error("deploy/muster.yaml has a hook, which kubectl would run at once")
		}
	})

	t.Run("a file from Windows is the same configuration", func(t *testing.T) {
		const path = "../deploy/scheduler-config.yaml"
		want, err := renderChart(t, "", "--set-file=scheduler.config="+path)
		check(t, err)
		contains(t, want, "schedulerName: muster-spread")
		got, _ := renderChart(t, "", "--set-file=scheduler.config="+file(t, "config.yaml", "\ufeff"+strings.ReplaceAll(read(t, path), "\n", "\r\n")))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestChartRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		`image: {repository: ""}`:                                         "image.repository is required",
		"image: {repository: example.com/ml/muster-scheduler}":            "only what comes before /muster-scheduler",
		`image: {repository: "https://example.com/ml"}`:                   "no https://",
		`image: {repository: "example.com/ml:v1"}`:                        "no tag",
		"image: {tag: 1.10}":                                              "tag",
		"allowedSchedulers: volcano":                                      "allowedSchedulers",
		`allowedSchedulers: ["a,b"]`:                                      "allowedSchedulers",
		"scheduler: {replica: 3}":                                         "replica",
		"agents: {enabled: false}":                                        "agents",
		`agent: {enabled: "false"}`:                                       "enabled",
		"agent: {resources: {limit: {memory: 1Gi}}}":                      "limit",
		`extraWorkloads: [{apiGroups: [""], resources: [secrets]}]`:       "apiGroups",
		"scheduler: {config: {profile: []}}":                              `unknown field "profile"`,
		"scheduler: {config: config.yaml}":                                "use --set-file",
		"scheduler: {config: {leaderElection: {leaderElect: false}}}":     "leaderElect must stay true",
		"scheduler: {config: {leaderElection: {resourceName: mine}}}":     "resourceName must stay muster-scheduler",
		"scheduler: {config: {clientConnection: {kubeconfig: /my/file}}}": "the pod uses its service account",
	} {
		if output, err := renderChart(t, values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v, want %q:\n%.500s", values, err, want, output)
		}
	}
	output, _ := renderChart(t, "", "--kube-version=1.33.5")
	contains(t, output, "requires kubeVersion")
}
