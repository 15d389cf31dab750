package dashboard

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

const (
	// maxAge is how long an overview stands while no object changes. Time alone makes an agent silent, or a lease run out.
	maxAge = 10 * time.Second
	// rest keeps an overview for that many times as long as it took to make, however much changes and however many look.
	rest = 4
)

// snapshots makes an overview when one is asked for, and the last will not do.
type snapshots struct {
	mirror  *mirror
	cluster string

	mutex sync.Mutex
	last  *snapshot
}

// snapshot is an overview, and the state that the page is sent of it.
type snapshot struct {
	overview      *overview.Overview
	plain, zipped []byte
	// tag changes only with the state, so a page that has it is sent nothing.
	tag string
	// changes is the mirror's count from before it was read.
	changes      uint64
	made, rested time.Time
}

func (s *snapshots) latest() (*snapshot, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now, changes := time.Now(), s.mirror.changes.Load()
	if last := s.last; last != nil && (now.Before(last.rested) || changes == last.changes && now.Sub(last.made) < maxAge) {
		return last, nil
	}
	next := &snapshot{overview: &overview.Overview{}, changes: changes, made: now}
	objects, contact := s.mirror.read()
	if !contact.Loading {
		// At any later time, objects that cannot be renewed would show agents and the scheduler falling silent, which is not known.
		next.overview = overview.Build(objects, cmp.Or(contact.AsOf, now))
	}
	shown := newState(next.overview)
	shown.Cluster, shown.Namespace, shown.contact = s.cluster, objects.Namespace, contact
	if err := next.encode(shown); err != nil {
		return nil, err
	}
	next.rested, s.last = time.Now().Add(min(maxAge, rest*time.Since(now))), next
	return next, nil
}

func (s *snapshot) encode(shown *state) (err error) {
	s.plain, err = json.Marshal(shown)
	if err != nil {
		return err
	}
	var zipped bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed) // The level is valid.
	_, err = zipper.Write(s.plain)
	err = errors.Join(err, zipper.Close())
	s.zipped, s.tag = zipped.Bytes(), fmt.Sprintf(`W/"%x"`, sha256.Sum256(s.plain))
	return err
}
