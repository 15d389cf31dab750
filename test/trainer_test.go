package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/fieldpath"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// trainer runs the container of manifests/checkpoint.yaml as a local process, with its volumes under a folder.
type trainer struct {
	t    *testing.T
	job  batchv1.Job
	root string
}

// project fills the downward API volumes, as the kubelet would for a pod with these annotations.
func (tr *trainer) project(annotations map[string]string) {
	tr.t.Helper()
	pod := tr.job.Spec.Template.Spec
	for _, mount := range pod.Containers[0].VolumeMounts {
		check(tr.t, os.MkdirAll(filepath.Join(tr.root, mount.MountPath), 0o700))
		for _, volume := range pod.Volumes {
			if volume.Name != mount.Name || volume.DownwardAPI == nil {
				continue
			}
			for _, item := range volume.DownwardAPI.Items {
				text, err := fieldpath.ExtractFieldPathAsString(&metav1.ObjectMeta{Annotations: annotations}, item.FieldRef.FieldPath)
				check(tr.t, err)
				check(tr.t, os.Rename(file(tr.t, item.Path, text), filepath.Join(tr.root, mount.MountPath, item.Path)))
			}
		}
	}
}

// run starts a new pod, and calls interrupt once it has finished a step.
func (tr *trainer) run(interrupt func(*os.Process), env ...string) (log string, status int32) {
	tr.t.Helper()
	tr.project(nil)
	ctx, cancel := context.WithTimeout(tr.t.Context(), hang)
	defer cancel()
	container := tr.job.Spec.Template.Spec.Containers[0]
	cmd := exec.CommandContext(ctx, container.Command[0], container.Command[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "JOB_COMPLETION_INDEX=1"}
	for _, variable := range container.Env {
		if path.IsAbs(variable.Value) {
			variable.Value = filepath.Join(tr.root, variable.Value)
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, env...)
	stdout, err := cmd.StdoutPipe()
	check(tr.t, err)
	cmd.Stderr = cmd.Stdout
	check(tr.t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		log += lines.Text() + "\n"
		if interrupt != nil && strings.HasPrefix(lines.Text(), "finished step") {
			interrupt(cmd.Process)
			interrupt = nil
		}
	}
	_ = cmd.Wait() // It reports the status.
	return log, int32(cmd.ProcessState.ExitCode())
}

// saved checks that a run saved its last step, and left in a way that has the Job start it again at no cost.
func (tr *trainer) saved(log string, status int32) (step int) {
	tr.t.Helper()
	if status == 0 || !slices.ContainsFunc(tr.job.Spec.PodFailurePolicy.Rules, func(rule batchv1.PodFailurePolicyRule) bool {
		return rule.Action == batchv1.PodFailurePolicyActionIgnore && rule.OnExitCodes != nil && slices.Contains(rule.OnExitCodes.Values, status)
	}) {
		tr.t.Fatalf("exit status %d is not one that the Job ignores; log:\n%s", status, log)
	}
	_, err := fmt.Sscan(read(tr.t, filepath.Join(tr.root, "saves", "rank-1")), &step)
	check(tr.t, err)
	contains(tr.t, log, fmt.Sprintf("finished step %d\nsaved step %[1]d", step))
	return step
}

func TestTheExampleTrainerSavesAndResumes(t *testing.T) {
	tr := &trainer{t: t, root: t.TempDir()}
	check(t, yaml.UnmarshalStrict([]byte(read(t, "../manifests/checkpoint.yaml")), &tr.job))
	const deadline = "2030-01-02T03:04:05Z"

	log, status := tr.run(func(*os.Process) { tr.project(map[string]string{string(keys.CheckpointBy): deadline}) })
	contains(t, log, "starting after step 0\n", "on notice until "+deadline)
	step := tr.saved(log, status)

	log, status = tr.run(func(process *os.Process) { check(t, process.Signal(syscall.SIGTERM)) })
	contains(t, log, fmt.Sprintf("starting after step %d\nfinished step %d\n", step, step+1), "on SIGTERM")
	step = tr.saved(log, status)

	log, status = tr.run(nil, fmt.Sprint("STEPS=", step+1))
	if want := fmt.Sprintf("starting after step %d\nfinished step %d\n", step, step+1); log != want || status != 0 {
		t.Errorf("the last run ended with status %d and log %q, want 0 and %q", status, log, want)
	}
}
