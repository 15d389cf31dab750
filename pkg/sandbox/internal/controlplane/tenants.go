package controlplane

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy"
)

// grantTenantRights gives a namespace's users what the chart does. The objects have other names, so that the chart can still be installed.
func (c *Cluster) grantTenantRights(ctx context.Context) error {
	const componentLabel = "app.kubernetes.io/component"
	rename := func(name string) string { return "sandbox-" + strings.TrimPrefix(name, "muster-") }
	for document := range strings.SplitSeq(deploy.Manifest, "\n---\n") {
		// It is a ClusterRole or a binding.
		var object struct {
			rbacv1.ClusterRoleBinding
			Rules []rbacv1.PolicyRule `json:"rules"`
		}
		err := yaml.Unmarshal([]byte(document), &object)
		if err != nil {
			return fmt.Errorf("the built-in deploy/muster.yaml: %w", err)
		}
		if object.Labels[componentLabel] != "tenant" {
			continue
		}
		delete(object.Labels, "app.kubernetes.io/name")
		object.Name, object.RoleRef.Name = rename(object.Name), rename(object.RoleRef.Name)
		if object.Kind == "ClusterRole" {
			_, err = c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: object.ObjectMeta, Rules: object.Rules}, metav1.CreateOptions{})
		} else {
			_, err = c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &object.ClusterRoleBinding, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
