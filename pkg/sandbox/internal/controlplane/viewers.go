package controlplane

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// letViewersReadGangs adds to the role view what the chart does. Its name is another, so that the chart can still be installed.
func (c *Cluster) letViewersReadGangs(ctx context.Context) error {
	_, err := c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox-view-gangs", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{v1alpha1.Gangs.Group}, Resources: []string{v1alpha1.Gangs.Resource}, Verbs: []string{"get", "list", "watch"}}},
	}, metav1.CreateOptions{})
	return err
}
