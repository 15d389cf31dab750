package kinds

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxParents is what Kubernetes allows above a PodGroup.
const maxParents = 3

func (k *kind) parentKind() schema.GroupKind {
	return schema.GroupKind{Group: k.Group, Kind: k.Parent.Kind}
}

// parentsOf returns the objects above a group, nearest first.
func (d *deriver) parentsOf(k *kind, group *Object) (parents []*Object, err error) {
	for child := group; k.Parent != nil; child = parents[len(parents)-1] {
		name, _, _ := unstructured.NestedString(child.Content, strings.Split(k.Parent.NamedBy, ".")...) // One without the field has no parent.
		if name == "" {
			break
		}
		if len(parents) == maxParents {
			return nil, fmt.Errorf("has more than %d levels of %s above it, or a circle of them", maxParents, k.Parent.Kind)
		}
		parent, err := d.store(Reference{GroupKind: k.parentKind(), Versions: k.Parent.Versions, Namespace: d.pod.Namespace, Name: name})
		if err != nil {
			return nil, fmt.Errorf("lies in %s %.253q, which %w", k.Parent.Kind, name, err)
		}
		parents = append(parents, parent)
	}
	return parents, nil
}

// readSubgroups checks what the expression Subgroups gives, since tenants write the objects that it comes from.
func readSubgroups(list *structpb.Value) (subgroups []workload.Subgroup, err error) {
	if len(list.GetListValue().GetValues()) == 0 {
		return nil, nil
	}
	text, err := list.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &subgroups)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("subgroups: %w", err)
	case len(subgroups) > workload.MaxSubgroupDepth:
		return nil, fmt.Errorf("its subgroups nest more than %d deep", workload.MaxSubgroupDepth)
	}
	malformed := func(level fabric.Key) bool { return level != "" && len(validation.IsQualifiedName(string(level))) > 0 }
	for _, s := range subgroups {
		levels := []fabric.Key{s.Required, s.Preferred}
		switch at := slices.IndexFunc(levels, malformed); {
		case at >= 0:
			return nil, fmt.Errorf("the topology level %.100q is not the key of a node label", levels[at])
		case len(s.Name) > validation.DNS1123SubdomainMaxLength:
			return nil, fmt.Errorf("the name of a subgroup has more than %d characters", validation.DNS1123SubdomainMaxLength)
		case s.SegmentSize < 0 || s.Minimum < 0 || max(s.SegmentSize, s.Minimum) > keys.MaxGangSize:
			return nil, fmt.Errorf("the size of a subgroup must be from 1 to %d", keys.MaxGangSize)
		}
	}
	return subgroups, nil
}

// takeSubgroups takes those of the first answer that has any. Their minimums count only if the gang's size comes from the same answer.
func (d *deriver) takeSubgroups(answers []*answer, best *answer) {
	at := slices.IndexFunc(answers, func(a *answer) bool { return len(a.subgroups) > 0 })
	if at < 0 {
		return
	}
	d.Subgroups = answers[at].subgroups
	if d.Subgroups[0].Minimum > 0 && answers[at] == best && d.Roster != nil {
		d.set(keys.Role, string(best.role))
		return
	}
	for i := range d.Subgroups {
		d.Subgroups[i].Minimum = 0
	}
}
