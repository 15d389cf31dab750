package trace

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/documents"
)

// Queue is a queue that a file declares. Its durations are on the trace's clock.
type Queue struct {
	Name string
	Spec v1alpha1.QueueSpec
	// Source is the file and the document, for an error about the queue.
	Source string
}

// LoadQueues reads the queues file at a path. One with no queues is refused, since it is what a failed export leaves.
func LoadQueues(path string) ([]Queue, error) {
	queues, err := load(path, ReadQueues)
	if err == nil && len(queues) == 0 {
		return nil, fmt.Errorf("%s has no queues", path)
	}
	return queues, err
}

// ReadQueues reads YAML documents, each a Queue or a list of them. file names it in errors. Amounts are left for the
// CRD's own rules to judge.
func ReadQueues(file string, in io.Reader) ([]Queue, error) {
	text, err := readText(file, in, textLimits{maxBytes: MaxQueuesBytes, jsonStart: "{"})
	if err != nil {
		return nil, err
	}
	parts, err := documents.Split([]byte(text))
	if err != nil {
		return nil, &Error{File: fmt.Sprintf("%s, document %d", file, len(parts)+1), Err: err}
	}
	var queues []Queue
	for i, document := range parts {
		found, err := readQueueDocument(fmt.Sprintf("%s, document %d", file, i+1), document)
		if err != nil {
			return nil, err
		}
		queues = append(queues, found...)
	}
	return queues, checkNames(queues)
}

func readQueueDocument(source string, document []byte) ([]Queue, error) {
	var head struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	repeated, err := strictjson.UnmarshalStrict(document, &head, strictjson.DisallowDuplicateFields)
	if len(repeated) > 0 {
		return nil, &Error{File: source, Err: repeated[0]}
	}
	if err != nil || !slices.Contains([]string{"Queue", "QueueList", "List"}, head.Kind) {
		return nil, &Error{File: source, Err: fmt.Errorf("is not of kind Queue, nor a list of them: its kind is %.80q", head.Kind)}
	}
	if head.Kind == "Queue" {
		queue, err := readQueue(document)
		if err != nil {
			return nil, &Error{File: source, Err: err}
		}
		return []Queue{{Name: queue.Name, Spec: queue.Spec, Source: source}}, nil
	}
	var queues []Queue
	for i, item := range head.Items {
		found, err := readQueueDocument(fmt.Sprintf("%s, item %d", source, i+1), item)
		if err != nil {
			return nil, err
		}
		queues = append(queues, found...)
	}
	return queues, nil
}

func readQueue(document []byte) (*v1alpha1.Queue, error) {
	var queue v1alpha1.Queue
	unknown, err := strictjson.UnmarshalStrict(document, &queue)
	switch {
	case err != nil:
		return nil, err
	case len(unknown) > 0:
		return nil, unknown[0]
	case queue.APIVersion != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("apiVersion is %q, and must be %s", queue.APIVersion, v1alpha1.GroupVersion)
	case len(validation.IsDNS1123Subdomain(queue.Name)) > 0:
		return nil, fmt.Errorf("metadata.name is %q, and must be lower-case letters, digits, '-' and '.'", queue.Name)
	}
	for _, span := range []*metav1.Duration{queue.Spec.ReclaimWithin, queue.Spec.MinRuntime, queue.Spec.ReserveAfter, queue.Spec.WaitForNodes, queue.Spec.IdleAfter} {
		if span != nil && span.Duration < 0 {
			return nil, fmt.Errorf("the duration %s is negative", span.Duration)
		}
	}
	return &queue, nil
}

func checkNames(queues []Queue) error {
	sources := map[string]string{}
	for _, queue := range queues {
		if earlier, found := sources[queue.Name]; found {
			return &Error{File: queue.Source, Err: fmt.Errorf("queue %s is already declared in %s", queue.Name, earlier)}
		}
		sources[queue.Name] = queue.Source
	}
	for _, queue := range queues {
		if parent := queue.Spec.Parent; parent != "" && parent != keys.DefaultQueue && sources[parent] == "" {
			return &Error{File: queue.Source, Err: fmt.Errorf("the parent of %s is %q, which the file does not declare", queue.Name, parent)}
		}
	}
	return nil
}
