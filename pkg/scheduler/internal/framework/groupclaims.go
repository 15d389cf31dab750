package framework

import (
	schedulingapi "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// groupClaimsHandle shows upstream's plugin each PodGroup as if it had no claims. The plugin then accepts a claim that was made
// for the group, and reserves it for the pods. Reserved for the group, its devices would stay taken after an eviction.
type groupClaimsHandle struct{ fwk.Handle }

type (
	groupClaimsLister struct{ fwk.SharedLister }
	claimlessGroups   struct{}
)

func (h groupClaimsHandle) SnapshotSharedLister() fwk.SharedLister {
	return groupClaimsLister{h.Handle.SnapshotSharedLister()}
}

func (groupClaimsLister) PodGroups() fwk.PodGroupLister { return claimlessGroups{} }

func (claimlessGroups) Get(namespace, name string) (*schedulingapi.PodGroup, error) {
	return &schedulingapi.PodGroup{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, nil
}
