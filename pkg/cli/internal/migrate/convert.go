package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// kind is one that is converted.
type kind struct {
	scheduler string
	schema.GroupKind
	resource string
	// versions are in order of preference.
	versions   []string
	namespaced bool
	convert    func(*conversion, *object)
}

const schedulers = "volcano, kai, kueue or scheduler-plugins"

var kueueVersions = []string{"v1beta2", "v1beta1", "v1alpha1"}

func ofKueue(name string) schema.GroupKind {
	return schema.GroupKind{Group: "kueue.x-k8s.io", Kind: name}
}

// kinds has each after those that it refers to.
var kinds = []kind{
	{"Volcano", schema.GroupKind{Group: "scheduling.volcano.sh", Kind: "Queue"}, "queues", []string{"v1beta1"}, false, (*conversion).volcanoQueue},
	{"KAI", schema.GroupKind{Group: "scheduling.run.ai", Kind: "Queue"}, "queues", []string{"v2"}, false, (*conversion).kaiQueue},
	{"Kueue", ofKueue("ResourceFlavor"), "resourceflavors", kueueVersions[:2], false, (*conversion).resourceFlavor},
	{"Kueue", ofKueue("ClusterQueue"), "clusterqueues", kueueVersions[:2], false, (*conversion).clusterQueue},
	{"Kueue", ofKueue("Cohort"), "cohorts", kueueVersions, false, (*conversion).cohort},
	{"Kueue", ofKueue("LocalQueue"), "localqueues", kueueVersions[:2], true, (*conversion).localQueue},
	{"Kueue", ofKueue("WorkloadPriorityClass"), "workloadpriorityclasses", kueueVersions[:2], false, (*conversion).priorityClass},
	{"scheduler-plugins", schema.GroupKind{Group: "scheduling.x-k8s.io", Kind: "ElasticQuota"}, "elasticquotas", []string{"v1alpha1"}, true, (*conversion).elasticQuota},
}

// queue is one of Muster's in the making.
type queue struct {
	from                  *object
	name, parent          string
	quota, limit, lending amounts
	weight                float64
	namespaces            *metav1.LabelSelector
	minRuntime            *metav1.Duration
	reserveAfter          *metav1.Duration
	// unlimited is a quota of GPUs that the source does not bound, and allGPUs one that is written as 100%.
	unlimited, allGPUs bool
	held               bool
}

// conversion keeps the first error.
type conversion struct {
	queues           map[string]*queue
	losses, commands []string
	err              error
	kueue
}

func convert(objects []object, wanted []kind, namespace string) (*conversion, error) {
	c := &conversion{queues: map[string]*queue{}, kueue: newKueue()}
	for _, k := range wanted {
		for i := range objects {
			if o := &objects[i]; o.GroupVersionKind().GroupKind() == k.GroupKind {
				c.take(k, o, namespace)
			}
		}
	}
	for _, o := range objects {
		known := slices.IndexFunc(kinds, func(k kind) bool { return k.GroupKind == o.GroupVersionKind().GroupKind() })
		switch {
		case o.title != "":
		case known >= 0:
			c.losses = append(c.losses, fmt.Sprintf("%s: skipped, being of %s, which --from leaves out", o.source, kinds[known].scheduler))
		default:
			c.losses = append(c.losses, fmt.Sprintf("%s: skipped, being a %q of %q", o.source, o.Kind, o.APIVersion))
		}
	}
	c.addImpliedCohorts()
	c.checkTree()
	if c.err != nil {
		return nil, c.err
	}
	c.users.keepAccess()
	c.sumCohorts()
	c.boundUnlimited("", true)
	c.inheritMinRuntimes()
	c.scaleWeights()
	for _, q := range c.queues {
		c.fit(q)
	}
	return c, nil
}

func (c *conversion) take(k kind, o *object, namespace string) {
	o.title = fmt.Sprintf("%s %s %s", k.scheduler, k.Kind, o.Name)
	o.Namespace = cmp.Or(o.Namespace, namespace)
	if k.namespaced {
		o.title = fmt.Sprintf("%s %s %s/%s", k.scheduler, k.Kind, o.Namespace, o.Name)
	}
	switch {
	case c.err != nil:
	case len(validation.IsDNS1123Subdomain(o.Name)) > 0:
		c.err = fmt.Errorf("%s: metadata.name is %q, and must be lower-case letters, digits, '-' and '.'", o.source, o.Name)
	case k.namespaced && len(validation.IsDNS1123Label(o.Namespace)) > 0:
		c.err = fmt.Errorf("%s: the namespace of %s %s is %q; name it in metadata.namespace or with --namespace", o.source, k.Kind, o.Name, o.Namespace)
	case !slices.Contains(k.versions, o.GroupVersionKind().Version):
		c.fail(o, "its apiVersion is %q, and the versions known are %s", o.APIVersion, strings.Join(k.versions, ", "))
	case len(o.strays) > 0:
		c.fail(o, "%v", o.strays[0])
	default:
		k.convert(c, o)
	}
}

func (c *conversion) fail(o *object, format string, args ...any) {
	c.err = cmp.Or(c.err, fmt.Errorf("%s: %s: %s", o.source, o.title, fmt.Sprintf(format, args...)))
}

func (c *conversion) lose(o *object, format string, args ...any) {
	c.losses = append(c.losses, o.title+": "+fmt.Sprintf(format, args...))
}

// loseIf is for a field that counts only when it is not at its default.
func (c *conversion) loseIf(set bool, o *object, what string) {
	if set {
		c.lose(o, "%s", what)
	}
}

// decode lists the fields that the type lacks, so none is dropped in silence.
func (c *conversion) decode(o *object, spec any) {
	if len(o.Spec) == 0 {
		return
	}
	unknown, err := strictjson.UnmarshalStrict(o.Spec, spec)
	if err != nil {
		c.fail(o, "spec: %v", err)
	}
	for _, field := range unknown {
		c.lose(o, "%v in its spec", field)
	}
}

func (c *conversion) add(o *object, name, parent string) *queue {
	if other := c.queues[name]; other != nil && other.from.GroupVersionKind().Group != o.GroupVersionKind().Group {
		c.fail(o, "%s also becomes queue %s; rename one, or choose with --from", other.from.title, name)
	} else if other != nil {
		c.fail(o, "queue %s already comes from %s", name, other.from.source)
	}
	if parent != "" && len(validation.IsDNS1123Subdomain(parent)) > 0 {
		c.fail(o, "its parent is %q, which is no name of a queue", parent)
	}
	c.queues[name] = &queue{from: o, name: name, parent: parent, weight: 1, quota: amounts{}, limit: amounts{}, lending: amounts{}}
	return c.queues[name]
}

func (c *conversion) assign(namespace, queue string) {
	c.commands = append(c.commands, fmt.Sprintf("kubectl label --overwrite namespace %s %s=%s", namespace, keys.Queue, queue))
}

func (c *conversion) children(parent string) (children []*queue) {
	for _, q := range c.queues {
		if q.parent == parent {
			children = append(children, q)
		}
	}
	slices.SortFunc(children, func(a, b *queue) int { return cmp.Compare(a.name, b.name) })
	return children
}

func (c *conversion) checkTree() {
	for _, name := range slices.Sorted(maps.Keys(c.queues)) {
		q, depth := c.queues[name], 0
		for up := q; up != nil && depth <= quota.MaxDepth; up = c.queues[up.parent] {
			depth++
		}
		if depth > quota.MaxDepth {
			c.fail(q.from, "its parents form a cycle, or are more than %d deep", quota.MaxDepth)
		} else if q.parent != "" && q.parent != keys.DefaultQueue && c.queues[q.parent] == nil {
			c.lose(q.from, "its parent, %s, is not in the input; it takes no work until that queue exists", q.parent)
		}
	}
}

// scaleWeights makes whole numbers of each set of siblings' weights, in the same ratio.
func (c *conversion) scaleWeights() {
	siblings := map[string][]*queue{}
	for _, q := range c.queues {
		siblings[q.parent] = append(siblings[q.parent], q)
	}
	for _, queues := range siblings {
		scale := 1.0
		for scale < 1000 && slices.ContainsFunc(queues, func(q *queue) bool { return math.Abs(q.weight*scale-math.Round(q.weight*scale)) > 1e-6 }) {
			scale *= 10
		}
		for _, q := range queues {
			scaled := math.Round(q.weight * scale)
			if scaled < 1 || scaled > quota.MaxWeight {
				c.lose(q.from, "a weight of %g; Muster's are from 1 to %d", q.weight, quota.MaxWeight)
			}
			q.weight = min(max(scaled, 1), quota.MaxWeight)
		}
	}
}

// fit keeps to the rules of Muster's CRD, and lists what means something else under them.
func (c *conversion) fit(q *queue) {
	if q.name == keys.DefaultQueue && (q.namespaces != nil || len(q.limit) > 0) {
		c.lose(q.from, "its bounds now hold for every pod that names no queue, too; rename it to keep those apart")
	}
	for name, limit := range q.limit {
		if quota := q.quota[name]; quota.Cmp(limit) > 0 {
			c.lose(q.from, "the part of its quota of %s, %s, that is above its limit of %s", name, format(name, quota), format(name, limit))
			q.quota[name] = limit
		}
	}
	if q.minRuntime != nil && q.minRuntime.Duration > quota.DefaultReclaimWithin {
		c.lose(q.from, "a minimum run time of %s holds against other queues only if their reclaimWithin, %.0fm by default, is as long",
			q.minRuntime.Duration, quota.DefaultReclaimWithin.Minutes())
	}
}

func (q *queue) object() *v1alpha1.Queue {
	spec := v1alpha1.QueueSpec{
		Parent: q.parent, Quota: q.quota.written(), Limit: q.limit.written(), LendingLimit: q.lending.written(),
		NamespaceSelector: q.namespaces, ReserveAfter: q.reserveAfter, Hold: q.held,
	}
	if q.allGPUs {
		spec.Quota[gpu] = "100%"
	}
	if q.weight != 1 {
		spec.Weight = new(int64(q.weight))
	}
	if q.minRuntime != nil {
		spec.MinRuntime = &metav1.Duration{Duration: max(0, q.minRuntime.Round(time.Millisecond))}
	}
	return &v1alpha1.Queue{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Queue"},
		ObjectMeta: metav1.ObjectMeta{Name: q.name}, Spec: spec,
	}
}

// queuePriority is what several schedulers have, and Muster does another way.
const queuePriority = "priority; queues are ordered by quota and weight"

func (c *conversion) strictOrder(q *queue, field string) {
	q.reserveAfter = &metav1.Duration{}
	c.lose(q.from, "%s; reserveAfter: 0s holds nodes for the first in line, and later gangs may use the rest", field)
}
