package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/test/nvmlstub"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	codeBlock  = regexp.MustCompile("(?ms)^```.*?^```")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// quotedCommand is a call of muster in running text, or before a sample of its output.
	quotedCommand = regexp.MustCompile("(?m)(?:`|^\\$ )muster ([a-z][^`\n|>]*)")
)

func manualPages(t testing.TB) []string {
	t.Helper()
	pages, err := filepath.Glob("../docs/*/*.md")
	check(t, err)
	return append(pages, "../README.md")
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	notInAnchor := regexp.MustCompile(`[^\w -]`)
	linked := map[string]bool{"../README.md": true}
	for _, page := range append(manualPages(t), "../CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
				linked[target] = linked[target] || page == "../README.md"
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
	for _, page := range manualPages(t) {
		if !linked[page] {
			t.Errorf("the README does not lead to %s", page)
		}
	}
}

// Messages, comments and manifests send readers to pages by path, and nothing else would notice that one has moved.
func TestThePagesThatTheCodeNamesExist(t *testing.T) {
	named := regexp.MustCompile(`\bdocs/[\w/-]+\.md\b`)
	for _, folder := range []string{"bench", "cmd", "deploy", "hack", "manifests", "pkg", "test"} {
		check(t, filepath.WalkDir(filepath.Join("..", folder), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			for _, page := range named.FindAllString(read(t, path), -1) {
				if _, err := os.Stat(filepath.Join("..", page)); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
			return nil
		}))
	}
}

func TestTheManualQuotesCommandsThatExist(t *testing.T) {
	seen := map[string]bool{}
	for _, page := range manualPages(t) {
		for _, match := range quotedCommand.FindAllStringSubmatch(read(t, page), -1) {
			if seen[match[1]] || page == "../docs/reference/commands.md" { // That is generated.
				continue
			}
			seen[match[1]] = true
			// The second is for a last flag that takes the first as its value.
			output, err := exec.CommandContext(t.Context(), binary(t, "muster"), append(strings.Fields(match[1]), "--help", "--help")...).CombinedOutput()
			if err != nil {
				t.Errorf("%s: muster %s: %s", page, match[1], output)
			}
		}
	}
}

// reader follows the manual in a folder that has the files which it supposes.
type reader struct {
	*testing.T
	env []string
	dir string
}

func newReader(t *testing.T, kubeconfig string) reader {
	t.Helper()
	must := func(path string, err error) string {
		check(t, err)
		return path
	}
	r, root := reader{T: t, dir: t.TempDir()}, must(filepath.Abs(".."))
	fixtures, bin := filepath.Join(root, "test/testdata/manual"), filepath.Join(r.dir, "bin")
	check(t, os.CopyFS(r.dir, os.DirFS(fixtures)))
	check(t, os.Mkdir(bin, 0o700))
	check(t, os.Mkdir(filepath.Join(r.dir, ".kube"), 0o700))
	links := map[string]string{
		".kube/config": kubeconfig, "train": "shim", "deploy": root + "/deploy", "manifests": root + "/manifests", "topo.csv": "nodes.csv", "cluster04.csv": "jobs.csv",
		"job.yaml": "manifests/gang.yaml", "scheduler-config.yaml": "deploy/scheduler-config.yaml",
	}
	for name := range strings.FieldsSeq("muster muster-agent muster-sandbox muster-scheduler kubectl helm git make go sacct sinfo ibnetdiscover nvidia-smi") {
		links["bin/"+name] = "../shim"
	}
	for name, target := range links {
		check(t, os.Symlink(target, filepath.Join(r.dir, name)))
	}
	driver := nvmlstub.New(t, nvmlstub.NVSwitch(2))
	r.env = append(os.Environ(), driver.Env(), "NVML="+driver.Library, "SYSFS="+driver.Sysfs,
		"PATH="+bin+":"+os.Getenv("PATH"), "HOME="+r.dir, "TMPDIR="+t.TempDir(), "KUBECONFIG="+kubeconfig, "NODE=gpu-a1", "REGISTRY=registry.invalid/muster",
		"REPOSITORY="+root, "FIXTURES="+fixtures, "BINARIES="+filepath.Dir(binary(t, "muster")),
		"KUBECTL="+installer(t, kubeconfig, "kubectl").Path, "HELM="+installer(t, kubeconfig, "helm").Path, "MAKE_PROGRAM="+must(exec.LookPath("make")))
	return r
}

func (r reader) run(script string) string {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 3*hang)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euxo", "pipefail", "-c", script+"\nwait")
	cmd.Env, cmd.Dir, cmd.WaitDelay = r.env, r.dir, hang
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func (r reader) await(command, want string) {
	r.Helper()
	eventually(r, command+" says "+want, func() bool { return strings.Contains(r.run(command), want) })
}

func shellBlocks(t testing.TB, page string) (blocks []string) {
	t.Helper()
	for _, match := range shellBlock.FindAllStringSubmatch(read(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// TestTheManualsCommandsRun runs each page's sh blocks in order, on the cluster that the demo leaves.
func TestTheManualsCommandsRun(t *testing.T) {
	installer(t, "", "helm")
	_, kubeconfig := command(t, "demo").connect(t)

	t.Run("README", func(t *testing.T) {
		r, readme := newReader(t, kubeconfig), read(t, "../README.md")
		blocks := shellBlocks(t, "../README.md")
		r.run(blocks[0] + blocks[1])
		r.await("bin/muster why first", regexp.MustCompile(`(?m)^Why +(.*)$`).FindStringSubmatch(readme)[1])
		r.run(blocks[2])
		r.await("bin/muster gangs first", "Running")
		r.run(strings.Join(blocks[3:], ""))
	})

	newReader(t, kubeconfig).run(strangersCRDs() + `kubectl delete jobs,pods,queues.muster.dev --all
kubectl wait --for=condition=Established crd --all
echo '{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "lab"}, "spec": {"weight": 2}}' | kubectl create -f -
kubectl apply -f manifests/gang.yaml
kubectl run notebook --image=none --overrides='{"spec":{"schedulerName":"muster","nodeName":"gpu-d4"}}'`)
	// The last ends by removing the CRDs.
	const last = "../docs/tasks/install.md"
	for _, page := range append(slices.DeleteFunc(manualPages(t), func(page string) bool { return page == last || page == "../README.md" }), last) {
		if blocks := shellBlocks(t, page); len(blocks) > 0 {
			t.Run(filepath.Base(page), func(t *testing.T) { newReader(t, kubeconfig).run(strings.Join(blocks, "")) })
		}
	}
}

// strangersCRDs is a script that has the API server take the objects of Volcano, KEDA and the Prometheus Operator.
func strangersCRDs() (script string) {
	for _, name := range []string{"Queue.scheduling.volcano.sh/v1beta1", "ScaledObject.keda.sh/v1alpha1", "PodMonitor.monitoring.coreos.com/v1", "ServiceMonitor.monitoring.coreos.com/v1", "PrometheusRule.monitoring.coreos.com/v1"} {
		kind, rest, _ := strings.Cut(name, ".")
		group, version, _ := strings.Cut(rest, "/")
		scope := "Namespaced"
		if kind == "Queue" {
			scope = "Cluster"
		}
		script += fmt.Sprintf(`kubectl create -f - <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[3]s}
spec: {group: %[3]s, scope: %[5]s, names: {plural: %[1]ss, kind: %[2]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}
END
`, strings.ToLower(kind), kind, group, version, scope)
	}
	return script
}
