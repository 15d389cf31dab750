package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// listingStart tells YAML or JSON from a table by content, since a pipe has no file extension.
var listingStart = regexp.MustCompile(`\A\s*\{|(?m)^\s*["']?(apiVersion|kind)["']?\s*:`)

// listedNode has the parts of a Node that are kept. Its amounts are text, since some take hours to decode as quantities.
type listedNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              v1.NodeSpec `json:"spec"`
	Status            struct {
		Allocatable map[v1.ResourceName]v1alpha1.Amount `json:"allocatable"`
	} `json:"status"`
}

func (n *listedNode) allocatable() (v1.ResourceList, error) {
	list := v1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(n.Status.Allocatable)) {
		amount, err := quantity.Parse(string(n.Status.Allocatable[name]))
		if err != nil {
			return nil, fmt.Errorf("has a bad status.allocatable[%.80s]: %w", name, err)
		}
		// A larger amount would overflow, and could then pass for a small one.
		if amount.AsApproximateFloat64() > maxQuantity {
			amount.Set(maxQuantity)
		}
		list[name] = amount
	}
	return list, nil
}

// document is one Node, or a list of them.
type document struct {
	listedNode `json:",inline"`
	Items      []listedNode `json:"items"`
}

// countItems counts the items of a JSON list, and keeps none of them. It is 0 for YAML.
func countItems(text string) int {
	var list struct {
		Items []struct{} `json:"items"`
	}
	_ = json.NewDecoder(strings.NewReader(text)).Decode(&list) // The reading proper reports faults.
	return len(list.Items)
}

func readListing(file, text string) (*Fleet, error) {
	count := countItems(text)
	if count > MaxNodes {
		return nil, &Error{File: file, Err: fmt.Errorf("has %d items, past the limit of %d nodes", count, MaxNodes)}
	}
	fleet, names := &Fleet{}, sets.New[string]()
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for {
		var doc document
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return fleet, nil
		} else if err != nil {
			return nil, &Error{File: file, Err: err}
		}
		if doc.Items == nil && doc.Kind+doc.Name != "" {
			doc.Items = []listedNode{doc.listedNode}
		}
		for i := range doc.Items {
			item := &doc.Items[i]
			allocatable, err := item.allocatable()
			node := Node{
				Name:          NodeName(item.Name),
				Allocatable:   allocatable,
				Product:       Product(item.Labels[currency.ProductLabel]),
				Labels:        item.Labels,
				Taints:        heldtaint.Without(&v1.Node{Spec: item.Spec}).Spec.Taints, // It would close the node for the whole trace.
				Unschedulable: item.Spec.Unschedulable,
				Listed:        true,
			}
			switch {
			case err != nil:
			case item.Kind != "Node" && item.Kind != "":
				err = fmt.Errorf("is a %s; give the output of `kubectl get nodes -o yaml`", item.Kind)
			case item.Name == "":
				err = errors.New("has no metadata.name")
			case names.Has(item.Name):
				err = errors.New("appears twice")
			case len(node.Allocatable) == 0:
				err = errors.New("has no status.allocatable")
			case node.GPUs() < 0 || node.GPUs() > MaxNodeGPUs:
				err = fmt.Errorf("has %d GPUs; the limit is %d", node.GPUs(), MaxNodeGPUs)
			case len(fleet.Nodes) == MaxNodes:
				err = fmt.Errorf("is past the limit of %d nodes", MaxNodes)
			}
			if err != nil {
				return nil, &Error{File: file, Err: fmt.Errorf("item %d (%q) %w", len(fleet.Nodes)+1, item.Name, err)}
			}
			names.Insert(item.Name)
			fleet.Nodes = append(fleet.Nodes, node)
		}
	}
}
