// Package kinds works out a pod's gang from its owners, and from the markers of other schedulers.
//
// All that is particular to one kind is data: groups.yaml, workloads.yaml, and the entries that an operator adds. It does no I/O.
package kinds

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/config"
)

var (
	//go:embed groups.yaml
	groups []byte
	//go:embed workloads.yaml
	workloads []byte
)

// Catalog is an ordered list of kinds. It is safe for concurrent use, and so is each Object that one goroutine derives from.
type Catalog struct{ kinds []*kind }

type kind struct {
	config.WorkloadKind
	// compiled is put off for the built-in kinds, most of which a cluster never meets.
	compiled func() (*programs, error)
}

var builtin = sync.OnceValues(func() (kinds []*kind, err error) {
	var entries []config.WorkloadKind
	err = yaml.Unmarshal(slices.Concat(groups, workloads), &entries)
	for _, entry := range entries {
		kinds = append(kinds, newKind(entry))
	}
	return kinds, err
})

func newKind(entry config.WorkloadKind) *kind {
	if len(entry.Fields) == 0 {
		entry.Fields = []string{"spec"}
	}
	return &kind{entry, sync.OnceValues(func() (*programs, error) { return compile(entry) })}
}

// New returns the built-in kinds, behind an operator's own. One that has a built-in's name takes its place.
func New(own []config.WorkloadKind) (*Catalog, error) {
	shipped, err := builtin()
	errs, kinds := []error{err}, slices.Clone(shipped)
	var added []*kind
	for i, entry := range own {
		k := newKind(entry)
		if err := k.check(own[:i]); err != nil {
			errs = append(errs, fmt.Errorf("kinds[%d]: %w", i, err))
		}
		if at := slices.IndexFunc(kinds, func(other *kind) bool { return other.Name == k.Name }); at >= 0 {
			kinds[at] = k
		} else {
			added = append(added, k)
		}
	}
	// Groups and other schedulers' markers stay ahead, as they are of the built-in workloads.
	return &Catalog{slices.Insert(kinds, max(0, slices.IndexFunc(shipped, (*kind).isOwner)), added...)}, errors.Join(errs...)
}

func (k *kind) check(before []config.WorkloadKind) error {
	switch {
	case k.Name == "":
		return errors.New("name is missing")
	case slices.ContainsFunc(before, func(other config.WorkloadKind) bool { return other.Name == k.Name }):
		return fmt.Errorf("name: there are two entries for %s", k.Name)
	case k.Kind != "" && len(k.Versions) == 0:
		return fmt.Errorf("versions is missing: list the versions of %s that the expressions suit", k.Kind)
	case k.Kind == "" && len(k.NamedBy)+len(k.Versions)+len(k.Group) > 0:
		return errors.New("kind is missing")
	case k.Parent != nil && (len(k.NamedBy) == 0 || k.Parent.Kind == "" || len(k.Parent.Versions) == 0 || k.Parent.NamedBy == ""):
		return errors.New("parent needs its kind, versions and namedBy, and namedBy beside it")
	case k.Gang != "" && k.Size+k.Roles == "":
		return errors.New("gang needs size or roles beside it")
	}
	_, err := k.compiled()
	return err
}

func (k *kind) isOwner() bool { return k.Kind != "" && len(k.NamedBy) == 0 }

func (k *kind) groupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// Fields lists the paths that any entry reads of such an object, besides its metadata.
func (c *Catalog) Fields(of schema.GroupKind) (paths [][]string) {
	if of == claimTemplateKind {
		paths = append(paths, []string{"spec", "spec"})
	}
	for _, k := range c.kinds {
		if k.Kind != "" && k.groupKind() == of || k.Parent != nil && k.parentKind() == of {
			for _, field := range k.Fields {
				paths = append(paths, strings.Split(field, "."))
			}
		}
	}
	return paths
}

// Kinds lists the kinds of object that the entries read.
func (c *Catalog) Kinds() (all []schema.GroupKind) {
	for _, k := range c.kinds {
		if k.Kind != "" && !slices.Contains(all, k.groupKind()) {
			all = append(all, k.groupKind())
		}
		if k.Parent != nil && !slices.Contains(all, k.parentKind()) {
			all = append(all, k.parentKind())
		}
	}
	return all
}
