package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// bypass is a right by which a tenant can get round its queue's limit.
type bypass reason

const (
	mayRelabel          bypass = "TenantMayRelabel"
	mayRunElsewhere     bypass = "TenantMayRunElsewhere"
	mayCreateDaemonSets bypass = "TenantMayCreateDaemonSets"
	mayBind             bypass = "TenantMayBind"
	mayWriteMarks       bypass = "TenantMayWriteMarks"
	mayEditRules        bypass = "TenantMayEditRules"
)

const daemonSetCount corev1.ResourceName = "count/daemonsets.apps"

const takeItAway = "Unless they are administrators or trusted controllers, take that right from their roles."

var bypasses = []struct {
	bypass
	what, fix string
}{
	{mayRelabel, "relabel their namespace, and so choose their queue", takeItAway},
	{mayRunElsewhere, "create pods in a namespace that is confined to no queue", "Take that right away, or run: " + labelIt},
	{mayCreateDaemonSets, "create DaemonSets, whose GPU pods no limit stops", "kubectl create quota no-daemonsets --namespace NAME --hard=" + string(daemonSetCount) + "=0"},
	{mayBind, "bind pods or allocate claims, as a scheduler does", takeItAway},
	{mayWriteMarks, "write the status of pods, and so the marks that name their queue", takeItAway},
	{mayEditRules, "change Queues or admission policies", takeItAway},
}

// subject is a user, a group or a service account, as the authorizer is asked about it.
type subject rbacv1.Subject

func subjectOf(s rbacv1.Subject, bindingNamespace string) subject {
	if s.Kind == rbacv1.ServiceAccountKind {
		return subject{Kind: s.Kind, Name: s.Name, Namespace: cmp.Or(s.Namespace, bindingNamespace)}
	}
	return subject{Kind: s.Kind, Name: s.Name}
}

func (s subject) identity() identity {
	switch s.Kind {
	case rbacv1.ServiceAccountKind:
		return account{s.Namespace, s.Name}.identity()
	case rbacv1.GroupKind:
		return identity{groups: []string{s.Name, everyone}}
	}
	return identity{s.Name, []string{everyone}}
}

func (s subject) String() string {
	if s.Kind == rbacv1.ServiceAccountKind {
		return fmt.Sprintf("%s %s/%s", s.Kind, s.Namespace, s.Name)
	}
	return s.Kind + " " + s.Name
}

// question asks whether a tenant has one right.
type question struct {
	bypass
	who  subject
	what right
}

// grantee names the tenant, with the namespace that it has the right in.
func (q question) grantee() string {
	if q.what.Namespace == "" {
		return q.who.String()
	}
	return q.who.String() + " in " + q.what.Namespace
}

// roleBindings are those of both kinds. A ClusterRoleBinding has no namespace.
type roleBindings []rbacv1.RoleBinding

// namespacesOf gives each subject's: where it has a RoleBinding, and for a service account with any binding, its own.
// Whoever may create pods there can act as that account.
func (bindings roleBindings) namespacesOf() map[subject]sets.Set[string] {
	namespaces := map[subject]sets.Set[string]{}
	for _, binding := range bindings {
		for _, s := range binding.Subjects {
			who := subjectOf(s, binding.Namespace)
			if namespaces[who] == nil {
				namespaces[who] = sets.New[string]()
			}
			namespaces[who].Insert(binding.Namespace, who.Namespace).Delete("")
		}
	}
	return namespaces
}

// questions are about every subject that has to do with a confined namespace. noDaemonSets are the namespaces whose quota forbids them.
func questions(t tenants, bindings roleBindings, noDaemonSets sets.Set[string]) (all []question) {
	for who, namespaces := range bindings.namespacesOf() {
		if !slices.ContainsFunc(namespaces.UnsortedList(), t.confines) {
			continue
		}
		ask := func(b bypass, what right, verbs ...string) {
			for _, what.Verb = range verbs {
				all = append(all, question{b, who, what})
			}
		}
		ask(mayRunElsewhere, right{Resource: "pods"}, "create")
		ask(mayRunElsewhere, right{Resource: "namespaces"}, "create")
		// The policies refuse these two to whoever has them in some namespaces only.
		ask(mayBind, right{Resource: "pods", Subresource: "binding"}, "create")
		ask(mayBind, right{Group: "resource.k8s.io", Resource: "resourceclaims", Subresource: "status"}, "update")
		ask(mayEditRules, right{Group: v1alpha1.Queues.Group, Resource: v1alpha1.Queues.Resource}, "create", "update", "patch", "delete")
		ask(mayEditRules, right{Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicybindings"}, "patch", "delete")
		for namespace := range namespaces {
			if !t.confines(namespace) {
				ask(mayRunElsewhere, right{Namespace: namespace, Resource: "pods"}, "create")
				continue
			}
			// A role of a namespace can grant changes to that namespace's own object.
			ask(mayRelabel, right{Namespace: namespace, Resource: "namespaces", Name: namespace}, "update", "patch")
			ask(mayWriteMarks, right{Namespace: namespace, Resource: "pods", Subresource: "status"}, "update", "patch")
			if !noDaemonSets.Has(namespace) {
				ask(mayCreateDaemonSets, right{Namespace: namespace, Group: "apps", Resource: "daemonsets"}, "create")
			}
		}
	}
	return all
}

// bypassGrantees finds the tenants in the bindings, and asks the authorizer about each, so it does not matter by which roles a right is given.
func (r reader) bypassGrantees(t tenants) (map[bypass][]string, error) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	local, global := all[rbacv1.RoleBinding](r, r.get(rbac+"rolebindings")), all[rbacv1.RoleBinding](r, r.get(rbac+"clusterrolebindings"))
	quotas := all[corev1.ResourceQuota](r, r.get("/api/v1/resourcequotas"))
	err := cmp.Or(local.err, global.err, quotas.err)
	if err != nil {
		return nil, err
	}
	noDaemonSets := sets.New[string]()
	for _, quota := range quotas.value {
		if most, set := quota.Spec.Hard[daemonSetCount]; set && most.IsZero() {
			noDaemonSets.Insert(quota.Namespace)
		}
	}
	asked := questions(t, slices.Concat(local.value, global.value), noDaemonSets)
	allowed := make([]bool, len(asked))
	reviews, ctx := errgroup.WithContext(r.ctx)
	reviews.SetLimit(reviewsAtOnce)
	for i, q := range asked {
		reviews.Go(func() (err error) {
			allowed[i], err = reader{ctx, r.client}.review(q.who.identity(), q.what)
			return err
		})
	}
	err = reviews.Wait()
	grantees := map[bypass][]string{}
	for i, q := range asked {
		if allowed[i] {
			grantees[q.bypass] = append(grantees[q.bypass], q.grantee())
		}
	}
	return grantees, err
}

func (f *facts) checkBypasses(r *report) {
	const what = "the tenants' rights"
	switch {
	case apierrors.IsForbidden(f.grantees.err):
		r.add(unchecked, "Forbidden", what+": "+f.grantees.err.Error(), "Have someone who may list role bindings and resource quotas, and create subjectaccessreviews, run muster doctor.")
	case !r.blind(what, f.grantees.err):
		for _, b := range bypasses {
			r.addFor(sets.New(f.grantees.value[b.bypass]...).UnsortedList(), impaired, reason(b.bypass), "tenants of confined namespaces may "+b.what, b.fix)
		}
	}
}
