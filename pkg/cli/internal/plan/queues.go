package plan

import (
	"context"
	"errors"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var queueKind = v1alpha1.GroupVersion.WithKind("Queue")

// checkQueues holds the queues to their CRD, so that no plan is made for one that could not be applied.
func checkQueues(ctx context.Context, queues []manifest) error {
	if len(queues) == 0 {
		return nil
	}
	schema, err := queueSchema()
	if err != nil {
		return err
	}
	fields, rules := validation.NewSchemaValidatorFromOpenAPI(schema.ToKubeOpenAPI()), cel.NewValidator(schema, true, celconfig.PerCallLimit)
	for _, queue := range queues {
		defaulting.PruneNonNullableNullsWithoutDefaults(queue.Object, schema)
		faults := validation.ValidateCustomResource(nil, queue.Object, fields)
		if len(faults) == 0 {
			faults, _ = rules.Validate(ctx, nil, schema, queue.Object, nil, celconfig.RuntimeCELCostBudget)
		}
		if len(faults) > 0 {
			return queue.wrapError(faults.ToAggregate())
		}
		if err := strictDecode(queue.Object, &v1alpha1.Queue{}); err != nil {
			return queue.wrapError(err)
		}
	}
	return nil
}

func queueSchema() (*structural.Structural, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	text, err := deploy.CRDs.ReadFile("crds/queues.yaml")
	err = errors.Join(err, yaml.Unmarshal(text, &definition))
	if err != nil {
		return nil, err
	}
	var schema apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(definition.Spec.Versions[0].Schema.OpenAPIV3Schema, &schema, nil); err != nil {
		return nil, err
	}
	return structural.NewStructural(&schema)
}
