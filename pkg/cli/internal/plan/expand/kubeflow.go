package expand

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

const kubeflowPrefix = "training.kubeflow.org/"

// kubeflowSpec follows training-operator 1.9 and mpi-operator 0.8. The roles are under a field that each kind names differently.
type kubeflowSpec struct {
	RunPolicy struct {
		Suspend bool `json:"suspend"`
	} `json:"runPolicy"`
	LauncherPolicy string `json:"launcherCreationPolicy"`
	LauncherWorks  bool   `json:"runLauncherAsWorker"`
}

type kubeflowRole struct {
	Replicas *int32   `json:"replicas"`
	Template template `json:"template"`
}

func kubeflow(rolesField string) expander {
	return func(c *Creation, object *unstructured.Unstructured) {
		spec := decode[withSpec[kubeflowSpec]](c, object).Spec
		c.resume(object, spec.RunPolicy.Suspend)
		var roles map[string]kubeflowRole
		if text := decode[withSpec[map[string]json.RawMessage]](c, object).Spec[rolesField]; text == nil {
			c.fail(fmt.Errorf("it has no spec.%s", rolesField))
		} else {
			c.fail(json.Unmarshal(text, &roles))
		}
		first := c.wave()
		for _, name := range slices.Sorted(maps.Keys(roles)) {
			c.kubeflowPods(object, &spec, strings.ToLower(name), roles[name], first)
		}
	}
}

func (c *Creation) kubeflowPods(object *unstructured.Unstructured, spec *kubeflowSpec, name string, role kubeflowRole, wave *Wave) {
	labels := entries{kubeflowPrefix + "job-name": object.GetName()}
	mpiOperator := object.GroupVersionKind().Version == "v2beta1"
	if mpiOperator {
		labels[kubeflowPrefix+"operator-name"], labels[kubeflowPrefix+"job-role"] = "mpi-operator", name
	} else {
		labels[kubeflowPrefix+"operator-name"], labels[kubeflowPrefix+"replica-type"] = strings.ToLower(object.GetKind())+"-controller", name
	}
	owner, count, firstIndex := object, orOne(role.Replicas), 0
	switch {
	case name == "launcher":
		if !mpiOperator || spec.LauncherPolicy == "WaitForWorkersReady" {
			wave = c.wave(wave)
		}
		if mpiOperator {
			owner = c.child(object, jobKind, object.GetName()+"-launcher", nil)
		}
	case object.GetKind() == "MPIJob":
		count = int64(ptr.Deref(role.Replicas, 0))
		if spec.LauncherWorks {
			firstIndex = 1
		}
	}
	for i := range c.times(count) {
		labels[kubeflowPrefix+"replica-index"] = strconv.Itoa(firstIndex + i)
		c.create(wave, fromTemplate(owner, &role.Template.value, fmt.Sprint(object.GetName(), "-", name, "-", i), labels))
	}
}
