package doctor

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// tenancy is what shows whether the queues' limits hold. Nothing but the namespaces is read unless a limit or a share is at stake.
type tenancy struct {
	namespaces seen[[]corev1.Namespace]
	// work is the pods of all namespaces that have not ended.
	work   seen[[]corev1.Pod]
	claims seen[[]resourceapi.ResourceClaim]
	// failedCreates are the events of workloads whose pods the API server refused.
	failedCreates seen[[]corev1.Event]
	grantees      seen[map[bypass][]string]
}

// spec is empty if the queue's cannot be decoded, which the queue's state shows.
func (q queue) spec() v1alpha1.QueueSpec {
	var spec v1alpha1.QueueSpec
	err := json.Unmarshal(q.Spec, &spec)
	if err != nil {
		return v1alpha1.QueueSpec{}
	}
	return spec
}

// tenants has every namespace, by name.
type tenants map[string]*quota.Tenant

func (f *facts) tenants() tenants {
	var specs []quota.Spec
	for _, q := range f.queues.value {
		specs = append(specs, quota.Read(&v1alpha1.Queue{ObjectMeta: q.ObjectMeta, Spec: q.spec()}))
	}
	access, all := quota.NewAccess(specs), tenants{}
	for _, namespace := range f.namespaces.value {
		all[namespace.Name] = access.Tenant(namespace.Name, namespace.Labels)
	}
	return all
}

// confines is false for a namespace that was created after the others were listed.
func (t tenants) confines(namespace string) bool {
	return t[namespace] != nil && t[namespace].Confined()
}

func (t tenants) confined() (namespaces []string) {
	for name, tenant := range t {
		if tenant.Confined() {
			namespaces = append(namespaces, name)
		}
	}
	slices.Sort(namespaces)
	return namespaces
}

// atStake reports whether a tenant could gain by leaving its queue: there is a limit, or another team's share.
func (f *facts) atStake(t tenants) bool {
	var teams int
	for _, q := range f.queues.value {
		spec := q.spec()
		if len(spec.Limit) > 0 {
			return true
		}
		if spec.Parent == "" || slices.ContainsFunc(f.queues.value, func(parent queue) bool { return parent.Name == spec.Parent }) {
			teams++
		}
	}
	return teams > 1 || len(t.confined()) > 0
}

// readTenancy needs the queues.
func (f *facts) readTenancy(r reader) {
	f.namespaces = all[corev1.Namespace](r, r.get("/api/v1/namespaces"))
	t := f.tenants()
	if !f.atStake(t) {
		return
	}
	f.work = all[corev1.Pod](r, r.get("/api/v1/pods").Param("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed"))
	f.claims = all[resourceapi.ResourceClaim](r, r.get("/apis/resource.k8s.io/v1/resourceclaims"))
	if len(t.confined()) > 0 {
		f.failedCreates = all[corev1.Event](r, r.get("/api/v1/events").Param("fieldSelector", "reason=FailedCreate"))
		f.grantees.value, f.grantees.err = r.bypassGrantees(t)
	}
}
