package doctor

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy"
)

// component is a part of the installation, as its label names it.
type component string

const (
	scheduler component = "scheduler"
	agent     component = "agent"
	viewer    component = "viewer"
)

const (
	ours = "app.kubernetes.io/name=muster"
	// schedulerName is that of the scheduler's lease and of its ConfigMap.
	schedulerName = "muster-scheduler"
)

func componentOf(object metav1.ObjectMeta) component {
	return component(object.Labels["app.kubernetes.io/component"])
}

// chartContents is what this version's chart installs, and so what a cluster is held to.
type chartContents struct {
	definitions []definition
	policies    []admissionv1.ValidatingAdmissionPolicy
	// roles has the ClusterRoles too, with no namespace.
	roles []rbacv1.Role
}

// definition is what matters here of a CustomResourceDefinition.
type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
			Schema struct {
				Root shape `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

type shape struct {
	Properties map[string]shape `json:"properties"`
	Items      *shape           `json:"items"`
}

func shipped() (s chartContents, err error) {
	for document := range strings.SplitSeq(deploy.Manifest, "\n---\n") {
		var object metav1.TypeMeta
		err = yaml.Unmarshal([]byte(document), &object)
		switch object.Kind {
		case "CustomResourceDefinition":
			err = decodeOnto(&s.definitions, document)
		case "ValidatingAdmissionPolicy":
			err = decodeOnto(&s.policies, document)
		case "Role", "ClusterRole":
			err = decodeOnto(&s.roles, document)
		}
		if err != nil {
			return s, fmt.Errorf("the built-in deploy/muster.yaml: %w", err)
		}
	}
	return s, nil
}

func decodeOnto[T any](list *[]T, document string) error {
	var object T
	err := yaml.Unmarshal([]byte(document), &object)
	*list = append(*list, object)
	return err
}
