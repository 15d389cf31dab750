package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/randfill"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/client/clientset/versioned"
	"github.com/muster-scheduler/muster/pkg/client/informers/externalversions"
)

// everyField has objects with each field that the CRDs in testdata/release/crds have.
const everyField = `{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: full}, spec: {parent: top,
  quota: {gpu: 8, gpu/H100: 12.5%, memory: 2Ti}, limit: {gpu: "16.5"}, lendingLimit: {cpu: 500m}, weight: 0,
  reclaimWithin: 90s, minRuntime: 1h30m, reserveAfter: 1.5h, idleAfter: 20m, releaseIdle: true,
  namespaceSelector: {matchLabels: {team: vision}, matchExpressions: [{key: tier, operator: NotIn, values: [free, ""]}]}}}
---
{apiVersion: muster.dev/v1alpha1, kind: GPUNode, metadata: {name: full}, status: {heartbeat: "2030-01-01T00:00:00Z", heartbeatEvery: 100s,
  bootID: b, driver: "580.1", clique: c.1, unknown: [one thing],
  pods: [{namespace: a, name: b, uid: u, activity: Starved, since: "2030-01-01T00:00:00Z", starvedOf: IO, utilization: 0}],
  gpus: [{index: 1, memory: 85899345920}, {index: 0, uuid: GPU-a, minor: 0, product: H100, busID: "0000:3b:00.0", memory: 80Gi, numaNode: 0,
    mig: [{uuid: MIG-a, profile: 3g.40gb}], nvlinks: [0, 18], pcie: [X, ""], nics: [PIX],
    health: {state: Failed, reason: Xid 79, since: "2030-01-01T00:00:00Z"}, use: {pods: [a/b], idleSince: "2030-01-01T00:00:00Z"}}],
  nics: [{name: mlx5_0, busID: "0000:3c:00.0", numaNode: 1, health: {state: Degraded}}]}}`

const everyStatusField = `{"status": {"quota": {"gpu": "8"}, "entitlement": {"gpu": "1e3"}, "used": {"gpu": "0.5"}, "borrowed": {"gpu": "0"}, "waiting": {"any name": "any text"},
  "waitingGangs": 2, "recentUse": {"gpus": 0.25, "time": "2030-01-01T00:00:00Z"}, "conditions": [{"type": "Valid", "status": "True"},
  {"type": "other", "status": "maybe", "reason": "in words", "message": "", "observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`

// specsAndStatuses returns those of every Queue and GPUNode.
func (c *cluster) specsAndStatuses() map[string][2]any {
	c.t.Helper()
	stored := map[string][2]any{}
	for _, resource := range []schema.GroupVersionResource{v1alpha1.Queues, v1alpha1.GPUNodes} {
		list, err := c.dynamic.Resource(resource).List(c.t.Context(), metav1.ListOptions{})
		check(c.t, err)
		for _, o := range list.Items {
			stored[o.GetKind()+" "+o.GetName()] = [2]any{o.Object["spec"], o.Object["status"]}
		}
	}
	return stored
}

func (r *requester) muster() *versioned.Clientset {
	r.config.QPS = -1
	return versioned.NewForConfigOrDie(r.config)
}

func (c *cluster) storeGang(name string, status v1alpha1.GangStatus) *v1alpha1.Gang {
	c.t.Helper()
	gangs := c.as("").muster().MusterV1alpha1().Gangs(c.namespace)
	gang, err := gangs.Create(c.t.Context(), &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	check(c.t, err)
	gang.Status = status
	gang, err = gangs.UpdateStatus(c.t.Context(), gang, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	check(c.t, err)
	return gang
}

func TestAPI(t *testing.T) {
	plane := startControlPlane(t)

	plane.run(t, "what earlier CRDs stored is unchanged, and can be stored again", func(c *cluster) {
		ctx, queues := c.t.Context(), c.dynamic.Resource(v1alpha1.Queues)
		// Only the earlier CRD takes the name gpus, so that also shows which is in force.
		misnamed := queue("misnamed", "quota: {gpus: 8}")
		install := func(folder string, takesMisnamed bool) {
			mustPrint(c.t, installer(c.t, c.admin, "kubectl", "replace", "-f", folder))
			probe := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": v1alpha1.GroupVersion.String(), "kind": "Queue", "metadata": map[string]any{"name": "probe"}, "spec": map[string]any{"quota": map[string]any{"gpus": "8"}},
			}}
			eventually(c.t, "the CRDs are in force", func() bool {
				_, err := queues.Create(ctx, probe, metav1.CreateOptions{DryRun: dryRun})
				return takesMisnamed && err == nil || !takesMisnamed && apierrors.IsInvalid(err)
			})
		}
		store := func() {
			c.apply(everyField)
			for _, name := range []string{"full", "misnamed"} {
				_, err := queues.Patch(ctx, name, types.MergePatchType, []byte(everyStatusField), metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, "status")
				check(c.t, err)
			}
		}
		install("testdata/release/crds", true)
		c.apply(misnamed)
		store()
		before := c.specsAndStatuses()

		install("../deploy/crds", false)
		if diff := cmp.Diff(before, c.specsAndStatuses()); diff != "" || len(before) != 3 {
			c.t.Errorf("%d objects, after the upgrade:\n%s", len(before), diff)
		}
		check(c.t, queues.Delete(ctx, "full", metav1.DeleteOptions{}))
		check(c.t, c.dynamic.Resource(v1alpha1.GPUNodes).Delete(ctx, "full", metav1.DeleteOptions{}))
		_, err := queues.Patch(ctx, "misnamed", types.MergePatchType, []byte(`{"status": null}`), metav1.PatchOptions{}, "status")
		check(c.t, err)
		store()
		if diff := cmp.Diff(before, c.specsAndStatuses()); diff != "" {
			c.t.Errorf("written again:\n%s", diff)
		}
	})

	plane.run(t, "any status of a Gang is stored whole", func(c *cluster) {
		filler := randfill.NewWithSeed(1).NilChance(.2).NumElements(0, 3).Funcs(
			func(t *metav1.Time, r randfill.Continue) { *t = metav1.Unix(r.Int63n(1<<33), 0) },
		)
		all := []v1alpha1.GangStatus{
			{Attempts: []v1alpha1.Attempt{{}}, Waiting: &v1alpha1.Waiting{}, Handover: v1alpha1.Handover{Probation: &v1alpha1.Probation{}, Finished: &v1alpha1.Finished{}}},
			{Reason: reasons.Reason("\x00\n<b>" + strings.Repeat("é", 1<<16)), Handover: v1alpha1.Handover{Finished: &v1alpha1.Finished{ByRole: map[string]int{"": 1, "a/b.c ~": 2}}}},
		}
		for range 20 {
			var status v1alpha1.GangStatus
			filler.Fill(&status)
			all = append(all, status)
		}
		for i, status := range all {
			if diff := cmp.Diff(status, c.storeGang(fmt.Sprint("g", i), status).Status, cmpopts.EquateEmpty(), cmp.Comparer(func(a, b metav1.Time) bool { return a.Equal(&b) })); diff != "" {
				c.t.Errorf("status %d:\n%s", i, diff)
			}
		}
	})

	plane.run(t, "a namespace's viewers read its Gangs, and even its owners write only their spec", func(c *cluster) {
		ctx := c.t.Context()
		stored := c.storeGang("train", v1alpha1.GangStatus{
			Phase: v1alpha1.GangQueued, Queue: "vision", User: "alice", Reason: "NotEnoughGPUs", Created: metav1.NewTime(time.Now().Add(-20*24*time.Hour - time.Hour)),
			GPUs: v1alpha1.GangGPUs{Total: 14.5}, Pods: v1alpha1.GangPods{Minimum: 2, Pending: 3}, Waiting: &v1alpha1.Waiting{Message: "it needs more"},
		})
		for _, role := range []string{"view", "edit", "admin"} {
			c.apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}", role))
			eventually(c.t, role+" may read it", func() bool {
				_, err := c.as(role).muster().MusterV1alpha1().Gangs(c.namespace).Get(ctx, "train", metav1.GetOptions{})
				return err == nil
			})
		}
		for flag, want := range map[string]string{
			"--field-selector=status.phase=Queued,status.queue=vision": "NAME PHASE QUEUE GPUS REASON AGE train Queued vision 14.5 NotEnoughGPUs 20d",
			"--output=wide": "NAME PHASE QUEUE GPUS REASON AGE USER MINIMUM PLACED PENDING MESSAGE train Queued vision 14.5 NotEnoughGPUs 20d alice 2 0 3 it needs more",
		} {
			table := mustPrint(c.t, installer(c.t, c.admin, "kubectl", "get", "gangs", "--as=view", "--namespace", c.namespace, flag))
			if !slices.Equal(strings.Fields(table), strings.Fields(want)) {
				c.t.Errorf("kubectl get gangs %s:\n%s", flag, table)
			}
		}
		informers := externalversions.NewSharedInformerFactoryWithOptions(c.as("view").muster(), 0, externalversions.WithNamespace(c.namespace))
		lister := informers.Muster().V1alpha1().Gangs().Lister().Gangs(c.namespace)
		informers.Start(ctx.Done())
		eventually(c.t, "the generated informer has it", func() bool {
			_, err := lister.Get("train")
			return err == nil
		})
		_, err := c.as("view").muster().MusterV1alpha1().Gangs(corev1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		contains(c.t, fmt.Sprint(err), "cannot list")

		for tenant, refusal := range map[*requester]string{c.as("admin"): `User "admin" cannot`, c.namespaceOwner(): "only Muster"} {
			gangs := tenant.muster().MusterV1alpha1().Gangs(c.namespace)
			eventually(c.t, "a create is refused", func() bool {
				_, err := gangs.Create(ctx, &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Name: "mine"}}, metav1.CreateOptions{DryRun: dryRun})
				return strings.Contains(fmt.Sprint(err), refusal)
			})
			_, err := gangs.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
			contains(c.t, fmt.Sprint(err), refusal)
			contains(c.t, fmt.Sprint(gangs.Delete(ctx, "train", metav1.DeleteOptions{})), refusal)
		}

		patch := func(user, text string, subresources ...string) error {
			_, err := c.as(user).muster().MusterV1alpha1().Gangs(c.namespace).Patch(ctx, "train", types.MergePatchType, []byte(text), metav1.PatchOptions{}, subresources...)
			return err
		}
		expectVerdict(c.t, "a viewer's hold", patch("view", `{"spec": {"hold": true}}`), "cannot patch")
		for i, user := range []string{"edit", "admin", "owner"} {
			eventually(c.t, user+" may patch the spec", func() bool {
				return patch(user, fmt.Sprintf(`{"spec": {"hold": true, "priority": 5, "resumes": %d}, "status": {"queue": "mine"}}`, i)) == nil
			})
			expectVerdict(c.t, user+"'s status", patch(user, `{"status": {"queue": "mine"}}`, "status"), "forbidden")
			for _, metadata := range []string{
				`"labels": {"a": "b"}`, `"annotations": {"a": "b"}`, `"finalizers": ["example.com/keep"]`,
				`"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "gone"}]`,
			} {
				expectVerdict(c.t, user+"'s "+metadata, patch(user, `{"metadata": {`+metadata+`}}`), "only Muster")
			}
		}
		patched, err := c.as("view").muster().MusterV1alpha1().Gangs(c.namespace).Get(ctx, "train", metav1.GetOptions{})
		check(c.t, err)
		diff := cmp.Diff(v1alpha1.GangSpec{Hold: true, Priority: new(int32(5)), Resumes: 2}, patched.Spec) + cmp.Diff(stored.Status, patched.Status)
		if diff != "" {
			c.t.Errorf("after the patches:\n%s", diff)
		}
	})

	plane.run(t, "everyone reads Queues and Bookings, and only a booker books", func(c *cluster) {
		ctx, client := c.t.Context(), c.as("carol").muster().MusterV1alpha1()
		_, err := client.Queues().List(ctx, metav1.ListOptions{})
		check(c.t, err)
		_, err = client.Bookings().List(ctx, metav1.ListOptions{})
		check(c.t, err)
		book := func() error {
			_, err := client.Bookings().Create(ctx, &v1alpha1.Booking{
				ObjectMeta: metav1.ObjectMeta{Name: "deadline"},
				Spec:       v1alpha1.BookingSpec{Queue: "vision", Pods: 1, GPUs: 8, Start: metav1.Now(), Duration: metav1.Duration{Duration: time.Hour}},
			}, metav1.CreateOptions{})
			return err
		}
		expectVerdict(c.t, "a booking", book(), "cannot create")
		c.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bookers}, roleRef: {kind: ClusterRole, name: muster-booker}, subjects: [{kind: User, name: carol}]}")
		eventually(c.t, "a booker books", func() bool { return book() == nil })
		_, err = client.Bookings().Patch(ctx, "deadline", types.MergePatchType, []byte(`{"status": {"phase": "Accepted"}}`), metav1.PatchOptions{}, "status")
		expectVerdict(c.t, "a booker's own verdict", err, "cannot patch")
		check(c.t, client.Bookings().Delete(ctx, "deadline", metav1.DeleteOptions{}))
	})
}
