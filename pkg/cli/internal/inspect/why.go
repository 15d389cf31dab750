package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

func newWhy(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/]NAME",
		Short: "Say why a job waits, and what to do about it",
		Long: "Say why a job waits, and what to do about it.\n\n" +
			"NAME is that of a gang, a pod, or any owner of pods: a Job, a JobSet, a Deployment, a RayCluster. It may have a\n" +
			"kind or a namespace before it. A job that runs, has ended, was evicted or has no pods is explained too, for\n" +
			"7 days after it has ended. Gangs that stand alike share one answer; -o wide gives each its own, and adds those that\n" +
			"had the name before. It needs only the right to list gangs and pods in the namespace, and queues for the team's\n" +
			"quota and budget.",
		Example: "  muster why train\n  muster why deploy/chat -n serving\n  muster why train -o jsonpath='{.items[0].reason}'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return errors.New("name one job, as in: muster why train")
			}
			return nil
		},
		ValidArgsFunction: completer(connection, completeJobs),
	}
	return finish(cmd, connection, func(ctx context.Context, v *view, args []string) error {
		namespace, wanted, err := readTarget(v.Mapper, v.Home, args)
		if err != nil {
			return err
		}
		q, err := v.inquire(ctx, namespace, wanted)
		if err != nil {
			return err
		}
		q.everything = v.format.Wide()
		answers := q.answers()
		if len(answers) == 0 {
			return v.notFound(ctx, q)
		}
		if v.format.Plain() {
			return writeAnswers(v.cmd.OutOrStdout(), answers, v.format.Wide())
		}
		result := show.Result{Value: show.List[answer]{Items: answers}}
		for _, a := range answers {
			result.Names = append(result.Names, strings.ToLower(a.Kind)+"/"+a.Name)
		}
		return v.print(result)
	})
}

// readTarget takes NAME, KIND/NAME and KIND NAME as kubectl does, and NAMESPACE/NAME and KIND NAMESPACE/NAME as messages write them.
func readTarget(mapper meta.RESTMapper, home string, args []string) (namespace string, wanted handle, err error) {
	namespace, wanted.name = home, strings.TrimSpace(args[len(args)-1])
	var known bool
	if len(args) == 2 {
		wanted.kind, known = resolveKind(mapper, args[0])
		if !known {
			return "", wanted, fmt.Errorf("the cluster has no kind %q; name one job, as in: muster why train", args[0])
		}
	}
	if before, name, found := strings.Cut(wanted.name, "/"); found {
		kind, isKind := resolveKind(mapper, before)
		wanted.name = name
		switch {
		case isKind && !known:
			wanted.kind = kind
		case len(validation.IsDNS1123Label(before)) == 0:
			namespace = before
		default:
			return "", wanted, fmt.Errorf("%q is neither a kind that the cluster has, nor a namespace", before)
		}
	}
	if mapping, err := mapper.RESTMapping(wanted.kind); err == nil && !wanted.kind.Empty() && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return "", wanted, fmt.Errorf("a %s is no job; muster queues and muster top nodes show how queues and nodes stand", wanted.kind.Kind)
	}
	if wanted.name == "" || len(wanted.name) > validation.DNS1123SubdomainMaxLength {
		return "", wanted, fmt.Errorf("a name has 1 to %d characters, and this has %d", validation.DNS1123SubdomainMaxLength, len(wanted.name))
	}
	return namespace, wanted, nil
}

// warnings leaves out the refusals, which the pods' conditions have.
const warnings = "type=Warning,reason!=FailedScheduling"

func (v *view) inquire(ctx context.Context, namespace string, wanted handle) (*inquiry, error) {
	objects, o, err := v.look(ctx, namespace, allBut(overview.GPUNodes))
	if err != nil {
		return nil, err
	}
	if gap, unread := objects.Gap(overview.Gangs); unread && objects.Lacks(overview.Pods) {
		return nil, fmt.Errorf("%w, and its pods cannot be listed either", gapError(gap, namespace))
	}
	q := newInquiry(objects, o, v.Owners(ctx, namespace), wanted)
	err = survey.List(ctx, &q.warnings, v.Client.CoreV1().Events(namespace).List, warnings)
	q.warningsUnread = err != nil
	for _, event := range q.warnings {
		event.Message = v.confined.message(event.Message)
	}
	for _, h := range q.candidates() {
		mapping, err := v.Mapper.RESTMapping(h.kind)
		if err != nil || len(validation.IsDNS1123Subdomain(h.name)) > 0 {
			continue
		}
		q.workload, err = v.Dynamic.Resource(mapping.Resource).Namespace(namespace).Get(ctx, h.name, metav1.GetOptions{})
		if err == nil {
			break
		}
		q.workload = nil
		if !apierrors.IsNotFound(err) {
			q.unread = append(q.unread, mapping.Resource.Resource)
		}
	}
	return q, nil
}

// workloadKinds are those to try for a name that no pod leads to, each before those that it owns.
func workloadKinds() []schema.GroupKind {
	catalog, _ := kinds.New(nil) // Only an operator's own kinds can be at fault.
	outer := []schema.GroupKind{
		cronJobKind, deploymentKind, {Group: "trainer.kubeflow.org", Kind: "TrainJob"}, {Group: "ray.io", Kind: "RayJob"}, {Group: "ray.io", Kind: "RayService"},
	}
	return append(outer, slices.DeleteFunc(catalog.Kinds(), func(kind schema.GroupKind) bool { return kind.Kind == "PodGroup" })...)
}

// candidates are the objects that may be the workload: the owner that was named, else the one that all the pods have, else any of that name.
func (q *inquiry) candidates() (all []handle) {
	switch {
	case len(q.found) > 0:
		owners := q.found[0].owners
		if at := slices.IndexFunc(owners, q.wanted.covers); at >= 0 {
			return owners[at : at+1]
		}
		if len(owners) == 0 || slices.ContainsFunc(q.found, func(e entry) bool { return !slices.Contains(e.owners, owners[0]) }) {
			return nil
		}
		return owners[:1]
	case q.wanted.kind == podKind:
		return nil
	case !q.wanted.kind.Empty() && q.wanted.kind != gangKind:
		return []handle{q.wanted}
	}
	for _, kind := range workloadKinds() {
		all = append(all, handle{kind, q.wanted.name})
	}
	return all
}

// jobNames has those of Jobs with no pods too, for a user who may list them.
func jobNames(ctx context.Context, r *survey.Reader) []string {
	var jobs []*batchv1.Job
	_ = survey.List(ctx, &jobs, r.Client.BatchV1().Jobs(r.Home).List, "")
	return namesOf(slices.DeleteFunc(jobs, func(job *batchv1.Job) bool { return len(job.OwnerReferences) > 0 }))
}

func (v *view) notFound(ctx context.Context, q *inquiry) error {
	v.Home = q.objects.Namespace
	text := fmt.Sprintf("nothing in namespace %s is named %q", v.Home, q.wanted.name)
	if !q.wanted.kind.Empty() {
		text = fmt.Sprintf("namespace %s has no %s %q", v.Home, q.wanted.kind.Kind, q.wanted.name)
	}
	if len(q.unread) > 0 {
		text = fmt.Sprintf("no gang or pod in namespace %s is of %q, and you cannot read %s to see whether it has yet to make any", v.Home, q.wanted.name, some(q.unread, 4))
	}
	if gap, unread := q.objects.Gap(overview.Gangs); unread {
		text += "; work whose pods have gone cannot be found, since " + describeGaps([]overview.Gap{gap})
	}
	if !q.objects.Lacks(overview.Namespaces) && !slices.Contains(namesOf(q.objects.Namespaces), v.Home) {
		text = fmt.Sprintf("there is no namespace %q", v.Home)
	}
	if others := v.elsewhere(ctx, q.wanted); len(others) > 0 {
		return fmt.Errorf("%s; it is in %s, so add -n %s", text, some(others, 5), others[0])
	}
	return errors.New(text + didYouMean(q.wanted.name, append(q.everyone.outermost(q.Gangs), jobNames(ctx, v.Reader)...)))
}

// elsewhere lists the other namespaces that have the name, for a user who may look.
func (v *view) elsewhere(ctx context.Context, wanted handle) []string {
	namespaces := sets.New[string]()
	var pods []*corev1.Pod
	if survey.List(ctx, &pods, v.Client.CoreV1().Pods(metav1.NamespaceAll).List, "") != nil {
		return nil
	}
	objects := &overview.Objects{Pods: pods}
	_ = survey.ListGangs(ctx, &objects.Gangs, v.Client, metav1.NamespaceAll) // The pods still tell of what has not ended.
	o := overview.Build(objects, metav1.Now().Time)
	for _, e := range newDirectory(objects, o, nil).find(wanted) {
		namespaces.Insert(e.pod.Namespace)
	}
	for _, g := range o.Gangs {
		if slices.ContainsFunc(handlesOf(&g), wanted.covers) {
			namespaces.Insert(g.Namespace)
		}
	}
	for _, kind := range workloadKinds() {
		var named []*unstructured.Unstructured
		if mapping, err := v.Mapper.RESTMapping(kind); err == nil && wanted.covers(handle{kind, wanted.name}) {
			_ = survey.List(ctx, &named, v.Dynamic.Resource(mapping.Resource).List, fields.OneTermEqualSelector("metadata.name", wanted.name).String())
		}
		for _, object := range named {
			namespaces.Insert(object.GetNamespace())
		}
	}
	return sets.List(namespaces.Delete(v.Home))
}

// standAlike reports whether one answer will do for two gangs. Those of one name must be told apart, and each has its own history.
func standAlike(a, b answer) bool {
	return a.Gang != nil && b.Gang != nil && a.Name != b.Name && a.State == b.State && a.Reason == b.Reason && b.Evictions == nil
}

// writeAnswers gives one answer for all the gangs that stand alike, such as the groups of a LeaderWorkerSet, unless it is to give each.
func writeAnswers(out io.Writer, answers []answer, each bool) error {
	for i := 0; i < len(answers); i++ {
		a := answers[i]
		var alike []string
		for ; !each && i+1 < len(answers) && standAlike(a, answers[i+1]); i++ {
			alike = append(alike, answers[i+1].Name)
		}
		var table show.Table
		add := func(label string, lines ...string) {
			for _, line := range lines {
				if line != "" {
					table.Rows, label = append(table.Rows, []string{label, line}), ""
				}
			}
		}
		add("Why", a.Message)
		if a.Gang != nil && a.Gang.Status.Waiting != nil && a.Gang.Status.Waiting.Message == a.Message {
			add("Code", string(a.Gang.Status.Waiting.Code))
		}
		for _, f := range a.Facts {
			add(f.Topic, f.Text)
		}
		add("Alike", some(alike, 5))
		add("What to do", a.Advice...)
		fmt.Fprintln(out, show.Text(a.Summary))
		if len(table.Rows) > 0 {
			fmt.Fprintln(out)
		}
		if i+1 < len(answers) {
			table.Rows = append(table.Rows, []string{""})
		}
		if err := table.Write(out); err != nil {
			return err
		}
	}
	return nil
}
