package survey

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

// The chart keeps the scheduler's configuration here.
const (
	ConfigName = "muster-scheduler"
	ConfigKey  = "config.yaml"
)

// Config returns the scheduler's ConfigMap, or nil if there is none. It asks by name, so that a role need not open every ConfigMap to the user.
func Config(ctx context.Context, client kubernetes.Interface) (*corev1.ConfigMap, error) {
	found, err := client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + ConfigName, LabelSelector: "app.kubernetes.io/name=muster",
	})
	if err != nil {
		return nil, fmt.Errorf("looking for the ConfigMap %s: %w", ConfigName, err)
	}
	return ChooseConfig(found.Items)
}

// ChooseConfig picks among those of that name. Any tenant can make one, but not in kube-system.
func ChooseConfig(found []corev1.ConfigMap) (chosen *corev1.ConfigMap, err error) {
	var namespaces []string
	for i, m := range found {
		if len(found) == 1 || m.Namespace == metav1.NamespaceSystem {
			return &found[i], nil
		}
		namespaces = append(namespaces, m.Namespace)
	}
	if len(namespaces) > 0 {
		err = fmt.Errorf("the namespaces %s each have a ConfigMap %s", strings.Join(namespaces, ", "), ConfigName)
	}
	return chosen, err
}

// Site has the defaults where the scheduler's configuration cannot be read. muster doctor says why.
func (r *Reader) Site(ctx context.Context) (site arguments.Site) {
	if config, _ := Config(ctx, r.Client); config != nil {
		site, _ = arguments.ReadSite([]byte(config.Data[ConfigKey]))
	}
	return site
}
