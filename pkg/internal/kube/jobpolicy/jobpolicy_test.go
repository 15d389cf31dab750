package jobpolicy

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichJobsOutliveTheLossOfFourPods(t *testing.T) {
	policy := func(action string) string {
		return "podFailurePolicy: {rules: [{action: " + action + `, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}`
	}
	for text, want := range map[string]bool{
		"spec: {backoffLimit: 0}":                                   false,
		"spec: {backoffLimit: 2147483647, backoffLimitPerIndex: 0}": false,
		"spec: {backoffLimit: 0, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}]}}": false,
		"spec: {backoffLimit: 0, " + policy("Ignore") + "}":                                                                    false,
		"spec: {backoffLimit: 9, " + policy("FailJob") + "}":                                                                   true,
		"spec: {backoffLimit: 4, " + policy("Count") + "}":                                                                     false,
		"spec: {backoffLimit: 3, " + policy("Count") + "}":                                                                     true,
		"spec: {backoffLimit: 6, " + policy("Count") + "}, status: {failed: 3}":                                                true,
		"spec: {backoffLimit: 2147483647, backoffLimitPerIndex: 0, " + policy("Count") + "}":                                   true,
		"spec: {backoffLimit: 2147483647, backoffLimitPerIndex: 1, " + policy("Count") + "}":                                   false,
	} {
		var job batchv1.Job
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &job); err != nil || Fails(&job, 4) != want {
			t.Errorf("%s: want %t; %v", text, want, err)
		}
	}
}
