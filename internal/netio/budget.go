package netio

import (
	"context"
	"sync"
	"sync/atomic"
)

// Budget counts bytes in use. Unlike a semaphore it takes no lock while there
// is room, admits a request of any size, and wakes waiters only once a quarter
// is free, so that they resume with a batch and not with one add each.
type Budget struct {
	Limit   int64
	used    atomic.Int64
	waiting atomic.Bool

	mu   sync.Mutex
	room chan struct{}
}

// Acquire waits until the budget is under its limit and then charges it.
func (b *Budget) Acquire(ctx context.Context, bytes int64) error {
	for {
		if used := b.used.Load(); used < b.Limit {
			if b.used.CompareAndSwap(used, used+bytes) {
				return nil
			}
			continue
		}
		if room := b.nextRoom(); b.used.Load() >= b.Limit {
			select {
			case <-room:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// Used is what has been acquired or charged, and not released.
func (b *Budget) Used() int64 { return b.used.Load() }

// Charge records bytes that are already in memory.
func (b *Budget) Charge(bytes int64) { b.used.Add(bytes) }

// Release returns bytes that were acquired or charged.
func (b *Budget) Release(bytes int64) {
	if b.used.Add(-bytes) > b.Limit*3/4 || !b.waiting.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting.Swap(false) {
		close(b.room)
	}
}

func (b *Budget) nextRoom() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.waiting.Swap(true) {
		b.room = make(chan struct{})
	}
	return b.room
}
