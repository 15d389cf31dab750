package dashboard

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

const (
	pingPeriod  = 2 * time.Second
	pingTimeout = 8 * time.Second
)

// mirror keeps a copy of the objects that an overview is made from.
type mirror struct {
	reader    *survey.Reader
	namespace string
	feeds     []*feed
	// changes counts all that would make read return something else.
	changes atomic.Uint64

	// mutex guards the fields below, and the errors of the feeds.
	mutex   sync.Mutex
	pingErr error
	site    arguments.Site
	// heard is when the API server last answered while every watch was in order.
	heard time.Time
}

// contact says how far a mirror can be believed.
type contact struct {
	// Loading is set until every resource has been read, or refused.
	Loading bool `json:"loading,omitempty"`
	// Lost is why changes no longer arrive, and AsOf is then when they last did.
	Lost string    `json:"lost,omitempty"`
	AsOf time.Time `json:"asOf,omitzero"`
	// Unwatched may be listed and not watched, so they are listed over and over.
	Unwatched []overview.Resource `json:"unwatched,omitempty"`
}

func (m *mirror) start(ctx context.Context) {
	// The page tells of errors, so informers need not fill the terminal with them.
	ctx = klog.NewContext(ctx, klog.Logger{})
	client, custom := m.reader.Client, m.reader.Dynamic
	core, dra := client.CoreV1(), client.ResourceV1()
	m.feeds = []*feed{
		follow(m, overview.Nodes, core.Nodes(), "", func(o *overview.Objects) *[]*corev1.Node { return &o.Nodes }),
		follow(m, overview.Pods, core.Pods(m.namespace), "", func(o *overview.Objects) *[]*corev1.Pod { return &o.Pods }),
		follow(m, overview.Namespaces, core.Namespaces(), "", func(o *overview.Objects) *[]*corev1.Namespace { return &o.Namespaces }),
		follow(m, overview.Gangs, custom.Resource(v1alpha1.Gangs).Namespace(m.namespace), "", func(o *overview.Objects) *[]*v1alpha1.Gang { return &o.Gangs }),
		follow(m, overview.Queues, custom.Resource(v1alpha1.Queues), "", func(o *overview.Objects) *[]*v1alpha1.Queue { return &o.Queues }),
		follow(m, overview.Bookings, custom.Resource(v1alpha1.Bookings), "", func(o *overview.Objects) *[]*v1alpha1.Booking { return &o.Bookings }),
		follow(m, overview.GPUNodes, custom.Resource(v1alpha1.GPUNodes), "", func(o *overview.Objects) *[]*v1alpha1.GPUNode { return &o.GPUNodes }),
		follow(m, overview.Classes, dra.DeviceClasses(), "", func(o *overview.Objects) *[]*resourceapi.DeviceClass { return &o.Classes }),
		follow(m, overview.Slices, dra.ResourceSlices(), "", func(o *overview.Objects) *[]*resourceapi.ResourceSlice { return &o.Slices }),
		follow(m, overview.Claims, dra.ResourceClaims(m.namespace), "", func(o *overview.Objects) *[]*resourceapi.ResourceClaim { return &o.Claims }),
		follow(m, overview.Leases, client.CoordinationV1().Leases(metav1.NamespaceAll), "metadata.name="+overview.LeaseName,
			func(o *overview.Objects) *[]*coordinationv1.Lease { return &o.Leases }),
	}
	for _, f := range m.feeds {
		go f.run(ctx)
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		site := m.reader.Site(ctx)
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if !equality.Semantic.DeepEqual(m.site, site) {
			m.site = site
			m.changes.Add(1)
		}
	}, time.Minute)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		sent := time.Now()
		m.notePing(sent, m.ping(ctx))
	}, pingPeriod)
}

// ping finds an API server that has gone without a word, as when a VPN drops. A watch would only be quiet.
func (m *mirror) ping(ctx context.Context) error {
	err := m.reader.Client.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err) {
		return nil // That is an answer.
	}
	return err
}

// notePing records how a ping went that was sent at that time.
func (m *mirror) notePing(sent time.Time, err error) {
	m.note(&m.pingErr, err)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err == nil && !slices.ContainsFunc(m.feeds, func(f *feed) bool { return f.lost() != nil }) {
		m.heard = sent
	}
}

// note records how a request went.
func (m *mirror) note(last *error, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if apierrors.ReasonForError(*last) != apierrors.ReasonForError(err) || (*last == nil) != (err == nil) {
		m.changes.Add(1)
	}
	*last = err
}

// read is for one caller at a time, who is done with the objects before the next call.
func (m *mirror) read() (*overview.Objects, contact) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	o, c, lost := &overview.Objects{Namespace: m.namespace, Site: m.site}, contact{}, m.pingErr
	for _, f := range m.feeds {
		switch err := cmp.Or(f.listErr, f.watchErr); {
		case apierrors.IsNotFound(err) && f.resource == overview.Gangs:
			o.Gaps = append(o.Gaps, survey.NewGap(f.resource, err))
		case apierrors.IsNotFound(err): // The cluster has no such kind.
		case apierrors.IsForbidden(f.listErr), !f.synced && f.listErr != nil:
			o.Gaps = append(o.Gaps, survey.NewGap(f.resource, f.listErr))
		case !f.synced:
			c.Loading = true
		case apierrors.IsForbidden(err):
			c.Unwatched = append(c.Unwatched, f.resource)
			f.fill(o)
		default:
			lost = cmp.Or(lost, f.lost())
			f.fill(o)
		}
	}
	if lost != nil {
		c.Lost, c.AsOf = lost.Error(), m.heard
	}
	return o, c
}
