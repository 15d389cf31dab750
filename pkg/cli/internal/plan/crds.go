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
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var (
	queueKind   = v1alpha1.GroupVersion.WithKind("Queue")
	bookingKind = v1alpha1.GroupVersion.WithKind("Booking")
)

func checkQueues(ctx context.Context, queues []manifest) error {
	return checkAgainstCRD[v1alpha1.Queue](ctx, v1alpha1.Queues, queues)
}

func checkBookings(ctx context.Context, bookings []manifest) error {
	return checkAgainstCRD[v1alpha1.Booking](ctx, v1alpha1.Bookings, bookings)
}

// checkAgainstCRD sees to it that no plan is made for an object that could not be applied.
func checkAgainstCRD[T v1alpha1.Queue | v1alpha1.Booking](ctx context.Context, resource runtimeschema.GroupVersionResource, manifests []manifest) error {
	if len(manifests) == 0 {
		return nil
	}
	schema, err := schemaOf(resource)
	if err != nil {
		return err
	}
	fields, rules := validation.NewSchemaValidatorFromOpenAPI(schema.ToKubeOpenAPI()), cel.NewValidator(schema, true, celconfig.PerCallLimit)
	for _, m := range manifests {
		defaulting.PruneNonNullableNullsWithoutDefaults(m.Object, schema)
		faults := validation.ValidateCustomResource(nil, m.Object, fields)
		if len(faults) == 0 {
			faults, _ = rules.Validate(ctx, nil, schema, m.Object, nil, celconfig.RuntimeCELCostBudget)
		}
		if len(faults) > 0 {
			return m.wrapError(faults.ToAggregate())
		}
		if err := strictDecode(m.Object, new(T)); err != nil {
			return m.wrapError(err)
		}
	}
	return nil
}

func schemaOf(resource runtimeschema.GroupVersionResource) (*structural.Structural, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	text, err := deploy.CRDs.ReadFile("crds/" + resource.Resource + ".yaml")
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
