package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/internal/kube/documents"
)

const maxFileBytes = 64 << 20

// object is one of any kind.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            json.RawMessage `json:"status"`
	// These two stand in for the spec of a priority class.
	Value       json.RawMessage `json:"value"`
	Description string          `json:"description"`

	// source says where it was read, and title what it is.
	source, title string
	// strays are the fields that it should not have, as when a line has lost its indent.
	strays []error
}

func readFiles(paths []string, stdin io.Reader) ([]object, error) {
	return decode(documents.Read(paths, stdin, maxFileBytes))
}

func decode(found []documents.Object, err error) ([]object, error) {
	objects := make([]object, len(found))
	for i, document := range found {
		o := &objects[i]
		o.strays, err = strictjson.UnmarshalStrict(document.JSON, o)
		if err != nil {
			return nil, fmt.Errorf("%s is not a Kubernetes object: %w", document.Source, err)
		}
		o.TypeMeta, o.source = document.TypeMeta, document.Source
	}
	return objects, err
}

// readCluster passes over the kinds that are not served. One that may not be listed is an error, or queues would go missing.
func readCluster(ctx context.Context, connection *genericclioptions.ConfigFlags, wanted []kind) (objects []object, err error) {
	config, err := connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	for _, k := range wanted {
		for _, version := range k.versions {
			list, err := client.Resource(schema.GroupVersionResource{Group: k.Group, Version: version, Resource: k.resource}).List(ctx, metav1.ListOptions{})
			switch {
			case apierrors.IsNotFound(err):
				continue
			case apierrors.IsForbidden(err):
				return nil, fmt.Errorf("%w; --from keeps to the objects of one scheduler", err)
			case err != nil:
				return nil, fmt.Errorf("reading the cluster, since no FILE is named: %w", err)
			}
			text, _ := list.MarshalJSON() // It was JSON a moment ago.
			found, err := decode(documents.Flatten("the cluster's "+k.resource+"."+k.Group, text))
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
			break
		}
	}
	return objects, nil
}
