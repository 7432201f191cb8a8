package ledger

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// writersPerSecond bounds the work of Tend while nothing changes.
const writersPerSecond = 4000

var errLeft = errors.New("no longer writable")

// writerSet holds the writers of a client that have not ended. Its lock is taken after a writer's.
type writerSet struct {
	// lagBytes is what slow bookies keep in memory, for all writers together.
	lagBytes atomic.Int64

	mu   sync.Mutex
	live map[*Writer]struct{}
	// tendedAt is when all were last tended, and tendedWith the bookies that were writable then.
	tendedAt   time.Time
	tendedWith []string
}

func (s *writerSet) add(w *Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[*Writer]struct{}{}
	}
	s.live[w] = struct{}{}
}

func (s *writerSet) remove(w *Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, w)
}

func (s *writerSet) count() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.live))
}

func (s *writerSet) all() []*Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.live))
}

// dueForTending spaces the rounds of many writers, unless the bookies have changed.
func (s *writerSet) dueForTending(writable []string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	writable = slices.Sorted(slices.Values(writable))
	if slices.Equal(writable, s.tendedWith) && time.Since(s.tendedAt) < time.Duration(len(s.live)/writersPerSecond)*time.Second {
		return false
	}
	s.tendedAt, s.tendedWith = time.Now(), writable
	return true
}

// Tend makes the client's writers, idle ones too, fill their vacant slots and
// leave the bookies that are no longer writable, as far as there are spares. That
// ends the fragments which lack copies, so that Restore can take them on without
// fencing anyone. It does not block, and is meant to be called periodically.
func (c *Client) Tend() {
	writable := c.config.Bookies.Writable()
	if !c.writers.dueForTending(writable) {
		return
	}
	for _, w := range c.writers.all() {
		w.tend(writable)
	}
}

func (w *Writer) tend(writable []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil || w.closing || w.repair.running {
		return
	}
	for slot := range (w.tracker.allSlots() &^ w.tracker.down).each {
		if r := w.replicas[slot]; !slices.Contains(writable, r.id) && w.replaceable(slot) {
			w.drop(r, errLeft)
		}
	}
	if w.tracker.down != 0 {
		if _, found := w.chooseBookies(w.tracker.down); found != 0 {
			w.startRepair()
		}
	}
}
