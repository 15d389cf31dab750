package status

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

func (r *record) objectName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.key.namespace, Name: r.name}
}

// name gives a new record its gang's name. A job that has ended gives that up, so that the name always shows the latest.
// Of two that go on at once, the first keeps it.
func (t *Tracker) name(r *record) {
	r.name = r.key.name
	holder := t.byName[r.objectName()]
	switch {
	case len(validation.IsDNS1123Subdomain(r.name)) > 0 || holder != nil && holder.sum.live > 0:
		t.nameWithSuffix(r)
		return
	case holder != nil:
		if holder.spec != (v1alpha1.GangSpec{}) { // A hold on the last job must not pass to this one.
			t.store.Emit(action.DeleteGang{Name: holder.objectName()})
		}
		t.nameWithSuffix(holder)
		holder.generation = 0
		holder.published = nil
		t.emit(holder)
	}
	t.byName[r.objectName()] = r
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func (t *Tracker) nameWithSuffix(r *record) {
	const longestStem = 200
	stem := notInNames.ReplaceAllString(strings.ToLower(r.key.name), "-")
	stem = cmp.Or(strings.Trim(stem[:min(len(stem), longestStem)], "-"), "gang")
	hash := fnv.New32a()
	for {
		_, _ = fmt.Fprint(hash, r.key, r.status.Created.Unix()) // A hash takes any write, and each gives another suffix.
		r.name = fmt.Sprintf("%s-%05x", stem, hash.Sum32()&0xfffff)
		if t.byName[r.objectName()] == nil {
			t.byName[r.objectName()] = r
			return
		}
	}
}
