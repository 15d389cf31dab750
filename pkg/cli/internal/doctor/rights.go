package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// right is one verb on one resource.
type right authorizationv1.ResourceAttributes

func (r right) String() string {
	resource := strings.TrimSuffix(schema.GroupResource{Group: r.Group, Resource: r.Resource}.String()+"/"+r.Subresource, "/")
	return strings.TrimSpace(r.Verb + " " + resource + " " + r.Name)
}

// prefetching is the one right that the scheduler can do without.
var prefetching = right{Verb: "create", Resource: "pods"}

// needless rights give away a binding to cluster-admin, or to the default scheduler's role.
var needless = []right{
	{Verb: "get", Resource: "secrets"},
	{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: metav1.NamespaceSystem, Name: "kube-scheduler"},
}

// rightsDiff is how an account's rights differ from those of its shipped roles.
type rightsDiff struct{ lacking, surplus []right }

// needs lists the rights of a component's roles, on the resources that the cluster serves.
func (s chartContents) needs(c component, served map[schema.GroupResource]bool) (rights []right) {
	for _, role := range s.roles {
		for _, rule := range role.Rules {
			if componentOf(role.ObjectMeta) == c {
				rights = append(rights, spellOut(rule, role.Namespace)...)
			}
		}
	}
	return slices.DeleteFunc(rights, func(r right) bool { return !served[schema.GroupResource{Group: r.Group, Resource: r.Resource}] })
}

func spellOut(rule rbacv1.PolicyRule, namespace string) (rights []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, group := range rule.APIGroups {
		for _, path := range rule.Resources {
			resource, subresource, _ := strings.Cut(path, "/")
			for _, name := range names {
				for _, verb := range rule.Verbs {
					rights = append(rights, right{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name})
				}
			}
		}
	}
	return rights
}

// rights asks the API server's authorizer, so it does not matter by which roles a right is given.
func (r reader) rights(f *facts) map[component]seen[rightsDiff] {
	// An aggregated API that is down hides only its own resources, and Muster needs none of those.
	_, lists, failure := r.client.Discovery().ServerGroupsAndResources()
	if discovery.IsGroupDiscoveryFailedError(failure) {
		failure = nil
	}
	resources, err := discovery.GroupVersionResources(lists)
	failure = cmp.Or(failure, err)
	served := map[schema.GroupResource]bool{}
	for resource := range resources {
		served[resource.GroupResource()] = true
	}
	lacking, err := r.filter(nil, f.needs(viewer, served), false)
	rights := map[component]seen[rightsDiff]{viewer: {rightsDiff{lacking: lacking}, cmp.Or(failure, err)}}
	for _, c := range []component{scheduler, agent} {
		if who, _ := f.accountOf(c); who != nil {
			lacking, errLacking := r.filter(who, f.needs(c, served), false)
			surplus, errSurplus := r.filter(who, needless, true)
			rights[c] = seen[rightsDiff]{rightsDiff{lacking, surplus}, cmp.Or(failure, errLacking, errSurplus)}
		}
	}
	return rights
}

const reviewsAtOnce = 8

// filter returns the rights that an account has, or those that it lacks. A nil account is the user.
func (r reader) filter(who *account, rights []right, has bool) (kept []right, err error) {
	reviews, ctx := errgroup.WithContext(r.ctx)
	reviews.SetLimit(reviewsAtOnce)
	allowed := make([]bool, len(rights))
	for i, right := range rights {
		reviews.Go(func() (err error) {
			allowed[i], err = reader{ctx, r.client}.allows(who, right)
			return err
		})
	}
	err = reviews.Wait()
	for i, right := range rights {
		if allowed[i] == has {
			kept = append(kept, right)
		}
	}
	return kept, err
}

func (r reader) allows(who *account, what right) (bool, error) {
	if who != nil {
		return r.review(who.identity(), what)
	}
	spec := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: (*authorizationv1.ResourceAttributes)(&what)}
	review, err := r.client.AuthorizationV1().SelfSubjectAccessReviews().Create(r.ctx, &authorizationv1.SelfSubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// identity is whom the authorizer takes a request to be from.
type identity struct {
	user   string
	groups []string
}

const everyone = "system:authenticated"

func (r reader) review(who identity, what right) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: (*authorizationv1.ResourceAttributes)(&what), User: who.user, Groups: who.groups}
	review, err := r.client.AuthorizationV1().SubjectAccessReviews().Create(r.ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func names(rights []right) (names []string) {
	for _, r := range rights {
		names = append(names, r.String())
	}
	return names
}

func checkRights(f *facts, r *report) string {
	if own := f.rights[viewer]; !r.blind("your own rights", own.err) {
		r.addFor(names(own.value.lacking), impaired, "UserLacksRights", "you lack rights that muster uses to show the whole cluster", askForViewer)
	}
	grantees := "you"
	var note string
	for _, c := range []component{scheduler, agent} {
		what, s := fmt.Sprintf("the %s's rights", c), f.rights[c]
		switch who, err := f.accountOf(c); {
		case r.blind(what, err):
		case who == nil && c == scheduler:
			r.add(unchecked, "AccountUnknown", what+": no Deployment has its labels, so its account is unknown", install)
		case who == nil:
		case apierrors.IsForbidden(s.err):
			r.add(unchecked, "Forbidden", what+": you may not ask about another account's rights", "Have someone who may create subjectaccessreviews, such as an administrator, run muster doctor.")
		case !r.blind(what, s.err):
			grantees += ", the " + string(c)
			lacking := slices.DeleteFunc(slices.Clone(s.value.lacking), func(r right) bool { return r == prefetching })
			if len(lacking) < len(s.value.lacking) {
				note = "; the scheduler may not create pods, so it pulls no images ahead of time"
			}
			r.addFor(names(lacking), broken, "AccountLacksRights", fmt.Sprintf("the %s's account, %s/%s, lacks rights that it needs", c, who.namespace, who.name), reinstall)
			r.addFor(names(s.value.surplus), impaired, "AccountHasTooMuch", fmt.Sprintf("the %s's account, %s/%s, has rights that it does not need", c, who.namespace, who.name),
				"Delete its bindings to roles that are not Muster's, which this lists: kubectl get clusterrolebindings -o wide | grep muster-"+string(c))
		}
	}
	return "enough for " + grantees + note
}
