package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"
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
			has:   []string{`image: "example.com/ml/muster-agent:0.1.0"`, `namespace: "2024"`, "system:serviceaccount:2024:muster-agent", "system:serviceaccount:2024:muster-scheduler", "kind: ResourceQuota", "privileged: true", "--host-root=/host/root"},
			lacks: []string{"serviceaccount:kube-system", "system:kube-scheduler", "secrets", "SYS_ADMIN", "hostPID", "hostNetwork", "openshift"},
		},
		`image: {repository: "localhost:5000/", tag: "1.10", pullSecrets: [login]}`: {has: []string{`"localhost:5000/muster-scheduler:1.10"`, "imagePullSecrets:\n      - name: login"}},
		"{agent: {enabled: false}, crds: {install: false}, scheduler: {prefetch: false}}": {
			has: []string{"kind: Deployment"}, lacks: []string{"component: agent", "kind: CustomResourceDefinition", "muster-scheduler-prefetch"},
		},
		"agent: {nodeSelector: {pool: gpu}, mig: true, runtimeClassName: nvidia, kubeletRoot: /data/kubelet/}": {
			has:   []string{"pool: gpu", "add: [SYS_ADMIN]", "NVIDIA_MIG_MONITOR_DEVICES", "runtimeClassName: nvidia", `"/data/kubelet/pod-resources"`},
			lacks: []string{"gpu.present", "privileged", "/host/root"},
		},
		`queueViewers: ["oidc:ml, #1", staff]`: {has: []string{`kind: Group, name: "oidc:ml, #1"}`, `kind: Group, name: "staff"}`}, lacks: []string{"system:authenticated"}},
		"queueViewers: []":                     {has: []string{"name: muster-view-queues"}, lacks: []string{"kind: Group"}},
		"agent: {privileged: false}":           {has: []string{"drop: [ALL]"}, lacks: []string{"privileged", "/host/root"}},
		"agent: {runtimeClassName: nvidia, privileged: true, driverRoot: /opt/nvidia}": {has: []string{"privileged: true", `"--driver-root=/opt/nvidia"`}},
		"agent: {privileged: true, env: [{name: A, value: b}], extraVolumes: [{name: driver, hostPath: {path: /driver}}], extraVolumeMounts: [{name: driver, mountPath: /usr/local/nvidia}]}": {
			has: []string{"privileged: true", "- name: A", "path: /driver", "mountPath: /usr/local/nvidia"},
		},
		"scheduler: {tolerations: [{key: mine, operator: Exists}]}":                     {has: []string{"key: mine\n        operator: Exists\n      - effect: NoSchedule\n        key: muster.dev/held"}},
		"extraWorkloads: [{apiGroups: [example.com], resources: [trainings]}]":          {has: []string{`{apiGroups: ["example.com"], resources: ["trainings"], verbs: [get, list, watch]}`, `operations: [CREATE, UPDATE], resources: ["trainings"]}`}},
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

	t.Run("users are filled in where the cluster can", func(t *testing.T) {
		for flags, want := range map[string]bool{
			"--kube-version=1.35.9":                                                         false,
			"--kube-version=1.36.0-eks-113cf36":                                             true,
			"--kube-version=1.36.0 --set=fillInUser=false":                                  false,
			"--kube-version=1.36.0 --api-versions=v1/Pod":                                   false,
			"--api-versions=v1/Pod,admissionregistration.k8s.io/v1/MutatingAdmissionPolicy": true,
		} {
			output, err := renderChart(t, "", strings.Fields(flags)...)
			if err != nil || strings.Contains(output, "kind: MutatingAdmissionPolicy") != want {
				t.Errorf("%s: got %v, and want the policy to be there: %v", flags, err, want)
			}
		}
	})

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

func TestTheAgentsNodes(t *testing.T) {
	const operator = "nvidia.com/gpu.present=true,pool=gpu,nvidia.com/gpu.deploy."
	ownAffinity := "agent: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}}"
	for _, values := range []string{"", "agent: {nodeSelector: {pool: gpu}}", ownAffinity} {
		output, err := renderChart(t, values, "--show-only=templates/agent.yaml")
		check(t, err)
		var set appsv1.DaemonSet
		check(t, yaml.UnmarshalStrict([]byte(output), &set))
		selection := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: set.Spec.Template.Spec})
		for text, want := range map[string]bool{
			"kubernetes.io/os=linux":                                                    false,
			"feature.node.kubernetes.io/pci-0302_10de.present=true":                     values == "",
			"cloud.google.com/gke-accelerator=nvidia-l4":                                values == "",
			"nvidia.com/gpu.present=true,nvidia.com/gpu.workload.config=vm-passthrough": false,
			operator + "client=true":                                                    true,
			operator + "device-plugin=false":                                            true,
			operator + "client=paused-for-driver-upgrade":                               false,
			operator + "device-plugin=paused-for-mig-change":                            false,
			operator + "operator-validator=paused-for-driver-upgrade":                   false,
			operator + "dcgm-exporter-dra=paused-for-driver-upgrade":                    false,
		} {
			var node corev1.Node
			node.Labels, err = labels.ConvertSelectorToLabelsMap(text)
			check(t, err)
			if got, err := selection.Match(&node); got != want || err != nil {
				t.Errorf("with the values %q, a node with %s: got %v, %v; want %v", values, text, got, err, want)
			}
		}
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"agent: {driverRoot: /opt/nvidia, runtimeClassName: nvidia}":      "agent.driverRoot needs a privileged agent",
		`image: {repository: ""}`:                                         "image.repository is required",
		"image: {repository: example.com/ml/muster-scheduler}":            "only what comes before /muster-scheduler",
		`image: {repository: "https://example.com/ml"}`:                   "no https://",
		`image: {repository: "example.com/ml:v1"}`:                        "no tag",
		"image: {tag: 1.10}":                                              "tag",
		"allowedSchedulers: volcano":                                      "allowedSchedulers",
		`allowedSchedulers: ["a,b"]`:                                      "allowedSchedulers",
		"queueViewers: staff":                                             "queueViewers",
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
