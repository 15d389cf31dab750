package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

func (c *Cluster) installCRDs(ctx context.Context) (err error) {
	c.Dynamic, err = dynamic.NewForConfig(c.config)
	if err != nil {
		return err
	}
	paths, err := fs.Glob(deploy.CRDs, "crds/*")
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := c.installCRD(ctx, path); err != nil {
			return fmt.Errorf("installing deploy/%s: %w", path, err)
		}
	}
	return nil
}

func (c *Cluster) installCRD(ctx context.Context, path string) error {
	text, err := deploy.CRDs.ReadFile(path)
	if err != nil {
		return err
	}
	var crd unstructured.Unstructured
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	if _, err := c.Dynamic.Resource(definitions).Create(ctx, &crd, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return err
	}
	// Discovery lists a resource only once it is established, and is where kubectl and the scheduler look for it.
	plural := schema.ParseGroupResource(crd.GetName()).Resource
	return await(ctx, crd.GetName(), func(context.Context) error {
		served, err := c.Client.Discovery().ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
		if err == nil && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
			return errors.New("discovery does not list it")
		}
		return err
	})
}
