package migrate

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func TestANamespaceKeepsAllItsClusterQueues(t *testing.T) {
	const kueue = "---\n{apiVersion: kueue.x-k8s.io/v1beta2, "
	var input string
	for name, selector := range map[string]string{"own": "matchLabels: {team: lab}", "shared": "", "staff": "matchExpressions: [{key: interns, operator: DoesNotExist}]"} {
		input += fmt.Sprintf(kueue+"kind: ClusterQueue, metadata: {name: %s}, spec: {namespaceSelector: {%s}}}\n", name, selector)
		input += fmt.Sprintf(kueue+"kind: LocalQueue, metadata: {name: %s, namespace: lab}, spec: {clusterQueue: %[1]s}}\n", name)
	}
	stdout, _, err := run(input, "-")
	if err != nil {
		t.Fatal(err)
	}
	var specs []quota.Spec
	for document := range strings.SplitSeq(stdout, "---\n") {
		var queue v1alpha1.Queue
		err := yaml.Unmarshal([]byte(document), &queue)
		if err != nil {
			t.Fatal(err)
		}
		specs = append(specs, quota.Read(&queue))
	}
	lab := quota.NewAccess(specs).Tenant("lab", labels.Set{"kubernetes.io/metadata.name": "lab", "team": "lab"})
	if got := fmt.Sprint(lab.Queues); got != "[own shared staff]" {
		t.Errorf("lab may use %s of:\n%s", got, stdout)
	}
}
