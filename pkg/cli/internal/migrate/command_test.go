package migrate

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func run(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, messages strings.Builder
	cmd := NewCommand(genericclioptions.NewConfigFlags(false))
	cmd.SilenceUsage = true
	cmd.SetArgs(append([]string{"queues"}, args...))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&messages)
	err = cmd.Execute()
	return out.String(), messages.String(), err
}

func TestConversion(t *testing.T) {
	const h100, a100 = "gpu/NVIDIA-H100-80GB-HBM3", "gpu/NVIDIA-A100-SXM4-80GB"
	const byName = "kubernetes.io/metadata.name"
	for name, test := range map[string]struct {
		specs map[string]string
		// messages has a part of each line of standard error.
		messages []string
	}{
		"volcano": {
			map[string]string{
				"research": `{weight: 3, quota: {gpu: "16", cpu: "0.5", memory: 2Ti}, limit: {gpu: "32"}, lendingLimit: {gpu: "12", cpu: "0"}}`,
				"vision":   `{parent: research, quota: {gpu: "8.856"}, reserveAfter: 0s, hold: true}`,
			},
			[]string{"Not carried over", "research: volcano.sh/vgpu-number", "mig-3g.40gb; each counts as 0.428", "fifo", "reclaimable", "closed", `unknown field "capabilty"`},
		},
		"kai": {
			map[string]string{
				"department": `{minRuntime: 30m0s, quota: {gpu: 100%}}`,
				"speech":     `{parent: department, weight: 5, minRuntime: 30m0s, quota: {gpu: "2.5", cpu: "1.5", memory: 4096M}, limit: {gpu: "8", cpu: "4"}}`,
				"text":       `{parent: department, weight: 20, minRuntime: 1m0s, quota: {gpu: "4"}, limit: {gpu: "4", cpu: "0"}}`,
			},
			[]string{"Not carried over", "reclaimWithin", "serves for both", "reclaimWithin", "speech: priority", "limit of cpu is 0", "above its limit of 4"},
		},
		"kueue": {
			map[string]string{
				"company":         `{quota: {gpu: "30", cpu: "150"}, limit: {gpu: "30", cpu: "150"}}`,
				"research-cohort": `{parent: company, quota: {gpu: "30", cpu: "150"}, limit: {gpu: "31"}}`,
				"research": `{parent: research-cohort, weight: 75, namespaceSelector: {matchLabels: {team: research}},
  quota: {cpu: "150", gpu: "24", ` + h100 + `: "16", ` + a100 + `: "8"}, limit: {` + h100 + `: "24"}, lendingLimit: {gpu: "12", ` + h100 + `: "4"}}`,
				"batch": `{parent: research-cohort, weight: 100, quota: {gpu: "4"}, limit: {gpu: "6"}, reserveAfter: 0s,
  namespaceSelector: {matchExpressions: [{key: ` + byName + `, operator: DoesNotExist}]}}`,
			},
			[]string{
				"Not carried over", "StrictFIFO", "MultiKueue", "no namespaceSelector", "reclaimWithinCohort: Never", "withinClusterQueue: Never", "quotas of cpu for each flavor", "only the GPU products",
				"lab/nightly", "a100: nodeLabels", "h100: nodeLabels", "PriorityClass", "also run", "kubectl label --overwrite namespace lab muster.dev/queue=research",
			},
		},
		"elasticquota": {
			map[string]string{
				"lab":               `{quota: {gpu: "4", memory: 1G}, limit: {gpu: "6"}, namespaceSelector: {matchLabels: {` + byName + `: lab}}}`,
				"default-namespace": `{limit: {cpu: "2"}, namespaceSelector: {matchLabels: {` + byName + `: default}}}`,
			},
			[]string{"Not carried over", "sum of their min", `document 1: skipped, being a "Namespace"`, "also run", "default muster.dev/queue=default-namespace", "lab muster.dev/queue=lab"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := "testdata/" + name + ".yaml"
			stdout, stderr, err := run("", path)
			if err != nil {
				t.Fatal(err)
			}
			queues, err := trace.ReadQueues("the output", strings.NewReader(stdout))
			if err != nil {
				t.Fatal(err)
			}
			got, want := map[string]string{}, map[string]string{}
			for _, q := range queues {
				text, _ := json.Marshal(q.Spec)
				text, _ = yaml.YAMLToJSON(text)
				got[q.Name] = string(text)
			}
			for name, spec := range test.specs {
				text, _ := yaml.YAMLToJSON([]byte(spec))
				want[name] = string(text)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
			lines := strings.Split(strings.TrimSpace(stderr), "\n")
			for i, part := range test.messages {
				if len(lines) != len(test.messages) || !strings.Contains(lines[i], part) {
					t.Fatalf("want %d lines, with %q in line %d, in:\n%s", len(test.messages), part, i+1, stderr)
				}
			}

			text, _ := os.ReadFile(path)
			windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(text), "\n", "\r\n"))
			if again, _, err := run(windows, "-"); err != nil || again != stdout {
				t.Errorf("as PowerShell saves it, it gives %v and:\n%s", err, again)
			}
		})
	}
}

func TestBoundsThatAreLeftOut(t *testing.T) {
	kai := func(name, parent, gpu string) string {
		return "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name + "}, spec: {parentQueue: '" + parent +
			"', resources: {gpu: {" + gpu + "}, cpu: {limit: -1}, memory: {limit: -1}}}}\n---\n"
	}
	kueue := func(name, spec string) string {
		return "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
	}
	const unlimited = "quota: -1, limit: -1"
	for _, test := range []struct{ input, output, loss string }{
		{kai("a", "", unlimited) + kai("b", "a", unlimited), "parent: a\n  quota:\n    gpu: 100%", ""},
		{kai("a", "", "quota: -1, limit: 6"), "quota:\n    gpu: \"6\"", ""},
		{kai("a", "", unlimited) + kai("b", "", "quota: 4, limit: -1"), "name: a\nspec: {}", "priority 100 or more, will not start"},
		{"{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: a}, spec: {capability: {nvidia.com/gpus: 8}}}", "spec: {}", "check its spelling"},
		{"{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: a}, spec: {capability: {nvidia.com/gpu0: 8}}}", "nvidia.com/gpu0", "check its spelling"},
		{kueue("a", "cohortName: c"), "limit:\n    gpu: \"0\"", ""},
		{kueue("a", "cohortName: default"), "parent: default-cohort", ""},
		{kueue("a", "stopPolicy: Hold"), "hold: true", ""},
		{kueue("a", "stopPolicy: HoldAndDrain"), "hold: true", "running work stays"},
		{kueue("a", "stopPolicy: None"), "spec:\n  limit:", ""},
		{kueue("default", "namespaceSelector: {}"), "name: default", "every pod that names no queue"},
	} {
		if stdout, stderr, err := run(test.input, "-"); err != nil || !strings.Contains(stdout, test.output) || !strings.Contains(stderr, test.loss) {
			t.Errorf("%s\ngives %v and:\n%s%s", test.input, err, stdout, stderr)
		}
	}
}

func TestInput(t *testing.T) {
	const volcano = "apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: a}\n"
	const kai = "apiVersion: scheduling.run.ai/v2\nkind: Queue\nmetadata: {name: a}\n"
	const inJSON = `{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "QueueList", "items": [{"metadata": {"name": "a"}}]}`
	const elastic = "{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: a}}"
	for _, test := range []struct{ input, flag, output, fault string }{
		{input: inJSON + strings.ReplaceAll(inJSON, `"a"`, `"b"`), output: "name: b"},
		{input: volcano + "---\n" + kai, flag: "--from=kai", output: `cpu: "0"`},
		{input: elastic, flag: "--namespace=lab", output: "name: lab"},
		{input: elastic, fault: "--namespace"},
		{input: "# Nothing\n", fault: "standard input is empty"},
		{input: "NAME   AGE\na      3d\n", fault: "is not a Kubernetes object"},
		{input: "{apiVersion: v1, kind: List, items: []}", fault: "found no Queue"},
		{input: volcano + volcano, fault: `key "apiVersion" already set`},
		{input: inJSON + inJSON[:40], fault: "document 2"},
		{input: volcano + "---\n" + volcano, fault: "document 2: Volcano Queue a: queue a already comes from standard input, document 1"},
		{input: volcano + "---\n" + kai, fault: "choose with --from"},
		{input: volcano, flag: "--from=slurm", fault: "it must be volcano"},
		{input: volcano + "spec:\nweight: 3", fault: `unknown field "weight"`},
		{input: volcano + "spec: {parent: a}", fault: "cycle"},
		{input: volcano + "spec: {deserved: {cpu: -1}}", fault: "cpu is -1"},
		{input: volcano + "spec: {deserved: {cpu: '1e-999999999'}}", fault: "power of ten"},
		{input: volcano + "spec: {deserved: {cpu: lots}}", fault: "Volcano Queue a: spec: \"lots\" is not an amount"},
		{input: "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: a}, spec: {stopPolicy: hold}}", fault: "must be None, Hold or HoldAndDrain"},
		{input: kai + "spec: {resources: {gpu: {quota: -2}}}", fault: "only -1 may be negative"},
		{input: strings.Replace(volcano, "v1beta1", "v9", 1), fault: "the versions known are v1beta1"},
	} {
		stdout, _, err := run(test.input, append(strings.Fields(test.flag), "-")...)
		if (err != nil) != (test.fault != "") || err != nil && (stdout != "" || !strings.Contains(err.Error(), test.fault)) || !strings.Contains(stdout, test.output) {
			t.Errorf("%s\ngives %q and %v, want %q", test.input, stdout, err, test.output+test.fault)
		}
	}
}
