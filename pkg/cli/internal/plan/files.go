package plan

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	resourcedefaults "k8s.io/kubernetes/pkg/apis/resource/v1"
	storagedefaults "k8s.io/kubernetes/pkg/apis/storage/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
	"github.com/muster-scheduler/muster/pkg/internal/kube/documents"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

const maxFileBytes = 4 << 20

// extensions are those of the files that are taken from a folder, as by kubectl.
var extensions = []string{"yaml", "yml", "json"}

// files is what the user means to apply.
type files struct {
	workloads, queues, bookings, groups []manifest
	builtins                            []object
	notes                               notes
}

// manifest is an object of the files, with the name, namespace and UID that it would have.
type manifest struct {
	*unstructured.Unstructured
	source string
}

func (m manifest) String() string { return m.GetKind() + " " + m.GetName() }

func (m manifest) wrapError(err error) error { return fmt.Errorf("%s: %s: %w", m.source, m, err) }

var namesMuster = regexp.MustCompile(`"(schedulerName|batchScheduler)"\s*:\s*"` + keys.SchedulerName)

// readFiles puts objects that name no namespace in that one. With insist, it refuses those that name another.
func readFiles(paths []string, stdin io.Reader, namespace string, insist bool) (*files, error) {
	paths, err := openFolders(paths)
	if err != nil {
		return nil, err
	}
	found, err := documents.Read(paths, stdin, maxFileBytes)
	if err != nil {
		return nil, err
	}
	f, sources := &files{}, map[string]string{}
	for _, document := range found {
		kind := document.GroupVersionKind()
		m := manifest{&unstructured.Unstructured{}, document.Source}
		if err := utiljson.Unmarshal(document.JSON, &m.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", m.source, err)
		}
		m.SetGroupVersionKind(kind)
		at := slices.IndexFunc(builtins, func(b builtin) bool { return b.fromFiles && b.kind() == kind })
		namespaced := kind != queueKind && kind != bookingKind && (at < 0 || builtins[at].namespaced)
		switch {
		case kind == queueKind:
			f.queues = append(f.queues, m)
		case kind == bookingKind:
			f.bookings = append(f.bookings, m)
		case expand.Knows(kind):
			f.workloads = append(f.workloads, m)
		case kind.Kind == "PodGroup" || kind.Kind == "LocalQueue":
			f.groups = append(f.groups, m)
		case at >= 0:
		case kind.Group == queueKind.Group:
			return nil, m.wrapError(fmt.Errorf("of %s a plan takes only the kinds %s and %s of %s", kind.Group, queueKind.Kind, bookingKind.Kind, queueKind.GroupVersion()))
		case namesMuster.Match(document.JSON):
			return nil, m.wrapError(fmt.Errorf("a plan cannot tell the pods of a %s of %s; give it those pods, or a %s", kind.Kind, kind.GroupVersion(), expand.Kinds))
		default:
			f.notes.add("%s is skipped: a plan takes no %s of %s.", m, kind.Kind, kind.GroupVersion())
			continue
		}
		if err := m.identify(namespaced, namespace, insist); err != nil {
			return nil, m.wrapError(err)
		}
		if earlier := sources[string(m.GetUID())]; earlier != "" {
			return nil, m.wrapError(fmt.Errorf("it is also in %s", earlier))
		}
		sources[string(m.GetUID())] = m.source
		if at >= 0 {
			typed, err := m.decode(builtins[at])
			if err != nil {
				return nil, m.wrapError(err)
			}
			f.builtins = append(f.builtins, typed)
		}
	}
	return f, nil
}

func openFolders(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if slices.Contains(extensions, strings.TrimPrefix(filepath.Ext(entry.Name()), ".")) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files, nil
}

// identify does what the API server would to a new object's metadata.
func (m manifest) identify(namespaced bool, namespace string, insist bool) error {
	var meta metav1.ObjectMeta
	if err := strictDecode(m.Object["metadata"], &meta); err != nil {
		return fmt.Errorf("metadata: %w", err)
	}
	switch {
	case !namespaced:
		meta.Namespace = ""
	case meta.Namespace == "":
		meta.Namespace = namespace
	case meta.Namespace != namespace && insist:
		return fmt.Errorf("it is in namespace %s, and --namespace is %s", meta.Namespace, namespace)
	}
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = meta.GenerateName + string(expand.UID(m.source))[:5]
	}
	m.SetName(meta.Name)
	m.SetNamespace(meta.Namespace)
	m.SetUID(expand.UID(m.GroupVersionKind().GroupKind(), meta.Namespace, meta.Name))
	m.SetResourceVersion("1")
	delete(m.Object, "status")
	return validation.ValidateObjectMeta(&meta, namespaced, validation.NameIsDNSSubdomain, field.NewPath("metadata")).ToAggregate()
}

// strictDecode refuses an unknown field, as kubectl apply does.
func strictDecode(content, into any) error {
	text, _ := utiljson.Marshal(content) // It was JSON a moment ago.
	err := quantity.CheckJSON(text, into)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, into)
	return errors.Join(append(unknown, err)...)
}

func (m manifest) decode(b builtin) (object, error) {
	typed, defaults := b.sample.DeepCopyObject().(object), runtime.NewScheme()
	err := errors.Join(strictDecode(m.Object, typed),
		coredefaults.RegisterDefaults(defaults), resourcedefaults.RegisterDefaults(defaults), storagedefaults.RegisterDefaults(defaults))
	defaults.Default(typed)
	return typed, err
}

func referenceTo(kind schema.GroupVersionKind, o metav1.Object) kinds.Reference {
	return kinds.Reference{GroupKind: kind.GroupKind(), Versions: []string{kind.Version}, Namespace: o.GetNamespace(), Name: o.GetName()}
}
