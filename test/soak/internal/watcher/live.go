package watcher

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// ProbePod is the name of the pod by which time is counted. It belongs to a gang that is invalid, so it takes no room,
// and each time that the gang is renamed the scheduler has to say so again.
const ProbePod = "probe"

const reconnectAfter = 100 * time.Millisecond

// Watcher keeps a ledger of a live cluster.
type Watcher struct {
	client kubernetes.Interface
	// fail hears of the first violation of each step.
	fail func(error)

	mu     sync.Mutex
	ledger *Ledger
	// question is the name in the open probe, and asked when that was sent.
	question string
	asked    time.Time
	answered chan struct{}
}

// New returns a watcher that has yet to Run.
func New(client kubernetes.Interface, rules Rules, fail func(error)) *Watcher {
	return &Watcher{client: client, fail: fail, ledger: NewLedger(rules, time.Now), answered: make(chan struct{}, 1)}
}

// With calls use on the ledger, which it must not keep.
func (w *Watcher) With(use func(*Ledger)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(w.ledger)
	if len(w.ledger.Violations) > 0 {
		w.fail(w.ledger.Violations[0])
	}
}

// Run watches and probes until the context ends.
func (w *Watcher) Run(ctx context.Context) {
	pods, claims := w.client.CoreV1().Pods(metav1.NamespaceAll), w.client.ResourceV1().ResourceClaims(metav1.NamespaceAll)
	var group sync.WaitGroup
	group.Go(func() { follow(ctx, pods.List, pods.Watch, w.listedPods, w.sawPod) })
	group.Go(func() {
		follow(ctx, claims.List, claims.Watch,
			func(all []*resourceapi.ResourceClaim) { w.With(func(l *Ledger) { l.Claims(all) }) },
			func(one *resourceapi.ResourceClaim, deleted bool) { w.With(func(l *Ledger) { l.Claim(one, deleted) }) })
	})
	nodes, jobs := w.client.CoreV1().Nodes(), w.client.BatchV1().Jobs(metav1.NamespaceAll)
	group.Go(func() {
		follow(ctx, nodes.List, nodes.Watch,
			func(all []*corev1.Node) { w.With(func(l *Ledger) { l.Nodes(all) }) },
			func(one *corev1.Node, deleted bool) { w.With(func(l *Ledger) { l.Node(one, deleted) }) })
	})
	group.Go(func() { follow(ctx, jobs.List, jobs.Watch, w.listedJobs, w.sawJob) })
	w.probe(ctx)
	group.Wait()
}

func (w *Watcher) listedJobs(all []*batchv1.Job) {
	for _, object := range all {
		w.sawJob(object, false)
	}
}

func (w *Watcher) sawJob(object *batchv1.Job, _ bool) { w.With(func(l *Ledger) { l.Job(object) }) }

func (w *Watcher) listedPods(all []*corev1.Pod) {
	for i, object := range all {
		if object.Name == ProbePod {
			defer w.sawPod(object, false)
			all = append(all[:i], all[i+1:]...)
			break
		}
	}
	w.With(func(l *Ledger) { l.Pods(all) })
}

func (w *Watcher) sawPod(object *corev1.Pod, deleted bool) {
	w.With(func(l *Ledger) {
		if object.Name != ProbePod {
			l.Pod(object, deleted)
		} else if strings.HasPrefix(condition(object, corev1.PodScheduled, corev1.ConditionFalse).Message, "gang "+w.question+" ") {
			l.Answered(w.asked)
			w.question = ""
			w.answered <- struct{}{}
		}
	})
}

func (w *Watcher) probe(ctx context.Context) {
	pods := w.client.CoreV1().Pods(metav1.NamespaceDefault)
	for n := 0; ctx.Err() == nil; n++ {
		question, next := fmt.Sprint("probe-", n), time.After(Tick)
		w.With(func(*Ledger) { w.question, w.asked = question, time.Now() })
		body := fmt.Appendf(nil, `{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s: %s, %s: none}},
  spec: {schedulerName: muster, containers: [{name: main, image: none}]}}`, ProbePod, gangKey, question, sizeKey)
		_ = wait.PollUntilContextCancel(ctx, reconnectAfter, true, func(ctx context.Context) (bool, error) {
			_, err := pods.Patch(ctx, ProbePod, types.ApplyYAMLPatchType, body, metav1.PatchOptions{FieldManager: "watcher"})
			return err == nil, nil
		}) // It fails only as the context ends.
		select {
		case <-w.answered:
			<-next
		case <-ctx.Done():
		}
	}
}

// follow lists and watches. An informer would hand over what it missed piece by piece, in an order that never was.
func follow[List, Object runtime.Object](
	ctx context.Context,
	list func(context.Context, metav1.ListOptions) (List, error),
	open func(context.Context, metav1.ListOptions) (watch.Interface, error),
	listed func([]Object), saw func(object Object, deleted bool),
) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		all, err := list(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		// These fail only on what is no list.
		items, _ := meta.ExtractList(all)
		version, _ := meta.NewAccessor().ResourceVersion(all)
		objects := make([]Object, len(items))
		for i, item := range items {
			objects[i], _ = item.(Object)
		}
		listed(objects)
		events, err := open(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			return
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			object, ok := event.Object.(Object)
			if !ok {
				return
			}
			saw(object, event.Type == watch.Deleted)
		}
	}, reconnectAfter)
}
