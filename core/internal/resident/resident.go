// Package resident keeps track of the partitions that a broker has in memory, for either protocol.
// Each is loaded once however many ask for it, and never while its last copy is still closing.
package resident

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// parallel is how many partitions do storage work at once, so that they share syncs.
const parallel = 256

// Config describes the values of a Table. The Table holds no lock while it calls these.
type Config[V comparable] struct {
	// Loaded, if set, is called once All shows a value, and before any Get returns it.
	Loaded func(V)
	// Close is called once for each value.
	Close func(context.Context, V) error
	// ErrClosed is what Get returns after the Table's Close.
	ErrClosed error
}

// Table holds the values that are loading, loaded or closing.
type Table[K, V comparable] struct {
	config Config[V]

	mu     sync.Mutex
	slots  map[K]*slot[K, V]
	closed bool
}

// slot is a value from the start of its load to the end of its unload.
type slot[K, V comparable] struct {
	key K
	// The next three are set under the Table's mu, before loaded is closed.
	value  V
	err    error
	ready  bool
	loaded chan struct{}

	leaving     atomic.Bool
	gone        chan struct{}
	maintaining atomic.Bool
}

// New returns an empty Table.
func New[K, V comparable](config Config[V]) *Table[K, V] {
	return &Table[K, V]{config: config, slots: map[K]*slot[K, V]{}}
}

// Get returns a key's value, which open loads if need be. A load serves
// everyone who waits for it, so it goes on when ctx ends.
func (t *Table[K, V]) Get(ctx context.Context, key K, open func() (V, error)) (value V, err error) {
	for {
		s, err := t.slot(key, open)
		if err == nil {
			err = Wait(ctx, s.loaded)
		}
		switch {
		case err != nil:
		case s.err != nil:
			err = s.err
		case s.leaving.Load():
			err = Wait(ctx, s.gone)
		default:
			return s.value, nil
		}
		if err != nil {
			return value, err
		}
	}
}

func (t *Table[K, V]) slot(key K, open func() (V, error)) (*slot[K, V], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, t.config.ErrClosed
	}
	s := t.slots[key]
	if s == nil {
		s = &slot[K, V]{key: key, loaded: make(chan struct{}), gone: make(chan struct{})}
		t.slots[key] = s
		go t.load(s, open)
	}
	return s, nil
}

func (t *Table[K, V]) load(s *slot[K, V], open func() (V, error)) {
	value, err := open()
	t.mu.Lock()
	if s.value, s.err, s.ready = value, err, err == nil; err != nil {
		delete(t.slots, s.key)
	}
	t.mu.Unlock()
	if err == nil && t.config.Loaded != nil {
		t.config.Loaded(value)
	}
	close(s.loaded)
}

func (t *Table[K, V]) find(key K) *slot[K, V] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slots[key]
}

func (t *Table[K, V]) ready() []*slot[K, V] {
	t.mu.Lock()
	defer t.mu.Unlock()
	slots := make([]*slot[K, V], 0, len(t.slots))
	for _, s := range t.slots {
		if s.ready {
			slots = append(slots, s)
		}
	}
	return slots
}

// All returns the values that are loaded, among them any that are closing.
func (t *Table[K, V]) All() []V {
	slots := t.ready()
	values := make([]V, len(slots))
	for i, s := range slots {
		values[i] = s.value
	}
	return values
}

// Unload returns once what a key has loaded or is loading is closed, by this call or another.
func (t *Table[K, V]) Unload(ctx context.Context, key K) error {
	if s := t.find(key); s != nil {
		return t.vacate(ctx, s)
	}
	return nil
}

// Evict is Unload, but spares any later value of the key.
func (t *Table[K, V]) Evict(ctx context.Context, key K, value V) error {
	t.mu.Lock()
	s := t.slots[key]
	current := s != nil && s.ready && s.value == value
	t.mu.Unlock()
	if !current {
		return nil
	}
	return t.vacate(ctx, s)
}

func (t *Table[K, V]) vacate(ctx context.Context, s *slot[K, V]) error {
	<-s.loaded
	if s.err != nil {
		return nil
	}
	if s.leaving.Swap(true) {
		<-s.gone
		return nil
	}
	err := t.config.Close(ctx, s.value)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.slots, s.key)
	close(s.gone)
	return err
}

// Chore is the periodic work on a Table's values.
type Chore[V comparable] struct {
	Every time.Duration
	// Due, if set, is asked about each value in every round, and must not block.
	Due func(V, time.Time) bool
	// Do runs for one value at most once at a time.
	Do func(V, time.Time) error
	// Failed is told of a round's first error.
	Failed func(V, error)
}

// Maintain repeats a chore until ctx ends. It does not wait for a round to
// end, so a value whose storage stalls holds up no other.
func (t *Table[K, V]) Maintain(ctx context.Context, chore Chore[V]) {
	ticker := time.NewTicker(chore.Every)
	defer ticker.Stop()
	var group errgroup.Group
	group.SetLimit(parallel)
	for {
		select {
		case <-ctx.Done():
			_ = group.Wait()
			return
		case now := <-ticker.C:
			var report sync.Once
			for _, s := range t.ready() {
				if chore.Due != nil && !chore.Due(s.value, now) || s.maintaining.Swap(true) {
					continue
				}
				group.Go(func() error {
					defer s.maintaining.Store(false)
					if err := chore.Do(s.value, now); err != nil {
						report.Do(func() { chore.Failed(s.value, err) })
					}
					return nil
				})
			}
		}
	}
}

// Close refuses later loads, calls abort to hurry those under way, and closes every value.
func (t *Table[K, V]) Close(ctx context.Context, abort func()) error {
	t.mu.Lock()
	t.closed = true
	slots := slices.Collect(maps.Values(t.slots))
	t.mu.Unlock()
	abort()
	return ForEach(len(slots), func(i int) error { return t.vacate(ctx, slots[i]) })
}

// ForEach visits 0 to count-1, several at a time, and returns the first error.
func ForEach(count int, visit func(int) error) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for i := range count {
		group.Go(func() error { return visit(i) })
	}
	return group.Wait()
}

// Wait returns when done is closed, or with ctx's error.
func Wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
