package intent

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func read(t *testing.T, fields string) Intent {
	t.Helper()
	var workload unstructured.Unstructured
	err := yaml.Unmarshal([]byte("{kind: Any, "+fields+"}"), &workload)
	if err != nil {
		t.Fatal(err)
	}
	return Read(&workload)
}

func TestRead(t *testing.T) {
	holds := func(condition string) *metav1.Condition {
		return &metav1.Condition{Type: condition, Status: metav1.ConditionTrue}
	}
	for fields, test := range map[string]struct {
		want      Intent
		wantsPods bool
	}{
		`spec: {replicas: 2, suspend: false}`:                            {Intent{}, true},
		`spec: {schedule: "@daily"}`:                                     {Intent{Schedule: "@daily"}, true},
		`spec: {replicas: {workers: 0}, schedule: {}, suspend: true}`:    {Intent{Suspended: true}, false},
		`spec: {parallelism: auto}`:                                      {Intent{}, true},
		`spec: {suspend: true}`:                                          {Intent{Suspended: true}, false},
		`spec: {runPolicy: {suspend: true}}`:                             {Intent{Suspended: true}, false},
		`spec: {replicas: 0}`:                                            {Intent{ScaledToZero: true}, false},
		`spec: {parallelism: 0}`:                                         {Intent{ScaledToZero: true}, false},
		`metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}`:          {Intent{Deleted: true}, false},
		`status: {conditions: [{type: Completed, status: "True"}]}`:      {Intent{Succeeded: holds("Completed")}, false},
		`status: {conditions: [{type: FailureTarget, status: "True"}]}`:  {Intent{Failed: holds("FailureTarget")}, false},
		`status: {conditions: [{type: Failed, status: "False"}]}`:        {Intent{}, true},
		`status: {conditions: [{type: ReplicaFailure, status: "True"}]}`: {Intent{CannotCreatePods: holds("ReplicaFailure")}, true},
	} {
		got := read(t, fields)
		if diff := cmp.Diff(test.want, got); diff != "" || got.WantsPods() != test.wantsPods {
			t.Errorf("%s: WantsPods is %t, and the difference is:\n%s", fields, got.WantsPods(), diff)
		}
	}
}
