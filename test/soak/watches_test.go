package soak

import (
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// watches are those that one replica has open.
type watches struct {
	mu      sync.Mutex
	streams []*stream
	// expired has the resources whose next watch is told that its place in history is gone.
	expired sync.Map
}

type stream struct {
	io.ReadCloser
	of       *watches
	resource string
	cut      atomic.Bool
	// gate is locked while the stream is stalled, and held counts the reads that have come to it.
	gate sync.Mutex
	held atomic.Int32
}

func (ws *watches) track(resource string, body io.ReadCloser) io.ReadCloser {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	s := &stream{ReadCloser: body, of: ws, resource: resource}
	ws.streams = append(ws.streams, s)
	return s
}

func (ws *watches) open(resources ...string) []*stream {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(ws.streams), func(s *stream) bool { return !slices.Contains(resources, s.resource) })
}

func (ws *watches) hasExpired(resource string) bool {
	_, expired := ws.expired.LoadAndDelete(resource)
	return expired
}

func (s *stream) Read(buffer []byte) (int, error) {
	n, err := s.ReadCloser.Read(buffer)
	s.held.Add(1)
	s.gate.Lock()
	defer s.gate.Unlock()
	s.held.Add(-1)
	if s.cut.Load() {
		return 0, io.EOF
	}
	return n, err
}

func (s *stream) Close() error {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	s.of.streams = slices.DeleteFunc(s.of.streams, func(other *stream) bool { return other == s })
	return s.ReadCloser.Close()
}

// sever reports whether the stream was still whole.
func (s *stream) sever() bool { return !s.cut.Swap(true) && s.ReadCloser.Close() == nil }

// stall keeps the stream's news back while the function runs, and reports whether there was any.
func (s *stream) stall(while func()) bool {
	s.gate.Lock()
	defer s.gate.Unlock()
	while()
	return s.held.Load() > 0
}

// anyWatch picks one of those that decisions rest on. Most are the leader's.
func (s *soak) anyWatch(random *rand.Rand, resources ...string) *stream {
	leader, standby := s.replicas.roles()
	if leader == nil {
		return nil
	}
	if open := pick(random, leader, leader, standby).open(pick(random, resources...)); len(open) > 0 {
		return pick(random, open...)
	}
	return nil
}

var watched = []string{"pods", "pods", "resourceclaims", "nodes", "resourceslices", "jobs", "queues"}

func (s *soak) cutWatch(random *rand.Rand) {
	if w := s.anyWatch(random, watched...); w != nil && w.sever() {
		s.hit("watch cut", w.resource)
	}
}

func (s *soak) expireWatch(random *rand.Rand) {
	w := s.anyWatch(random, watched...)
	if w == nil {
		return
	}
	w.of.expired.Store(w.resource, true)
	w.sever()
	s.sleep(2 * time.Second)
	if !w.of.hasExpired(w.resource) {
		s.hit("watch expired", w.resource)
	}
}

func (s *soak) stallWatch(random *rand.Rand) {
	w := s.anyWatch(random, "pods", "pods", "resourceclaims", "jobs")
	if w != nil && w.stall(func() { s.sleep(between(random, time.Second, 3*time.Second)) }) {
		s.hit("watch stalled", w.resource)
	}
}
