package ledgerlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamrig/streamrig/core/internal/meta"
	"github.com/streamrig/streamrig/core/internal/offload"
	"github.com/streamrig/streamrig/core/internal/topiclog"
)

const (
	// concurrentUploads bounds the memory of uploads, and what they ask of the bookies.
	concurrentUploads = 4
	tierPeriod        = time.Second
	// probedObjects must all be missing for a store to count as another.
	probedObjects = 8
)

// Errors of offloading.
var (
	ErrNoStore    = errors.New("this server has no offload store")
	ErrOtherStore = errors.New("this server has another offload store")
	ErrOffloading = errors.New("an offload is already running")
)

// OffloadPolicy says when a log's closed ledgers move to the store. A negative value is never.
type OffloadPolicy struct {
	// Bytes of the newest ledgers stay, and a ledger stays until its newest entry has this Age.
	Bytes int64
	Age   time.Duration
	// DeletionLag is how long the bookies keep a ledger that has been offloaded.
	DeletionLag time.Duration
}

// PolicyFinder gives a log's policy.
type PolicyFinder func(ctx context.Context, log string) (OffloadPolicy, error)

// Tier moves a Store's closed ledgers to an offload store, and reads them from there.
//
// An upload is named in its log's record before it starts, and stays there as the
// ledger's copy once it has been read back. So an object that no record names is
// garbage for good, and a stale owner, which cannot write the record, can neither
// add a copy nor take away the bookies'.
type Tier struct {
	store *Store
	// objects and reader are nil on a server that has no offload store.
	objects offload.Store
	reader  *offload.Reader

	home atomic.Pointer[home]
	// bound says that objects is known to be the store that has the ledgers.
	bound          atomic.Bool
	binding        ioLock
	slots          chan struct{}
	wake, wakeTidy chan struct{}
	sweepDue       atomic.Bool

	offloaded, writtenBytes, failures, deleted atomic.Int64

	mu      sync.Mutex
	logs    map[string]*log
	garbage []upload
}

func newTier(s *Store) *Tier {
	t := &Tier{
		store: s, objects: s.config.Offload, binding: newIOLock(), logs: map[string]*log{},
		slots: make(chan struct{}, concurrentUploads), wake: make(chan struct{}, 1), wakeTidy: make(chan struct{}, 1),
	}
	if t.objects != nil {
		t.reader = offload.NewReader(t.objects)
	}
	return t
}

// Tier returns the store's offload tier.
func (s *Store) Tier() *Tier { return s.tier }

// Enabled reports whether there is an offload store.
func (t *Tier) Enabled() bool { return t.objects != nil }

func nudge(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (t *Tier) add(l *log) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.logs[l.name] = l
}

func (t *Tier) remove(l *log) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.logs, l.name)
}

func (t *Tier) openLogs() []*log {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.logs))
}

// Run offloads the open logs and deletes unused objects, until ctx ends. It calls
// policies once a second, and the finder from one goroutine, which may thus remember.
func (t *Tier) Run(ctx context.Context, policies func() PolicyFinder) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		if err := t.Check(ctx); err != nil && ctx.Err() == nil {
			t.store.config.Logger.Error("offloaded ledgers cannot be read", "error", err)
		}
	})
	if !t.Enabled() {
		return
	}
	work.Go(func() { t.tidy(ctx) })
	for ctx.Err() == nil {
		find := policies()
		for _, l := range t.openLogs() {
			l.tendTier(ctx, find, &work)
		}
		t.reader.DropIdle()
		select {
		case <-ctx.Done():
		case <-t.wake:
		case <-time.After(tierPeriod):
		}
	}
}

// findHome gives the zero home if nothing was ever offloaded.
func (t *Tier) findHome(ctx context.Context) (home, error) {
	if known := t.home.Load(); known != nil {
		return *known, nil
	}
	h, version, err := getValue[home](ctx, t.store.config.Meta, homeKey)
	if err == nil && version != meta.Absent {
		t.home.Store(&h)
	}
	return h, err
}

// Check says so if there are ledgers that only an offload store has, and this server's is not that one.
func (t *Tier) Check(ctx context.Context) error {
	h, err := t.findHome(ctx)
	if err != nil || h.Folder == "" {
		return err
	}
	needed, err := t.onlyOffloaded(ctx)
	if err != nil || len(needed) == 0 {
		return err
	}
	if !t.Enabled() {
		return fmt.Errorf("%w, and %d ledgers are only in %s", ErrNoStore, len(needed), h.Store)
	}
	probed := needed[max(0, len(needed)-probedObjects):]
	for _, e := range probed {
		if err := offload.Probe(ctx, t.objects, h.object(e)); !errors.Is(err, offload.ErrMissing) {
			if errors.Is(err, topiclog.ErrDamaged) {
				return nil // The store is the right one, and a read reports the object.
			}
			return err
		}
	}
	// Retention may have taken them meanwhile.
	if needed, err = t.onlyOffloaded(ctx); err != nil || !slices.ContainsFunc(needed, func(e extent) bool { return e.Ledger == probed[0].Ledger }) {
		return err
	}
	return fmt.Errorf("%w, or one that has lost its objects: %s lacks the %d ledgers that were offloaded to %s", ErrOtherStore, t.objects, len(needed), h.Store)
}

// onlyOffloaded lists the ledgers that the bookies no longer have, in order of id.
func (t *Tier) onlyOffloaded(ctx context.Context) (found []extent, _ error) {
	copies, err := Catalog{t.store.config.Meta}.Offloaded(ctx)
	for _, c := range copies {
		if !c.OnBookies {
			found = append(found, c.extent)
		}
	}
	return found, err
}

// bind makes the server's store the home of new objects, unless that would spread the ledgers over two.
func (t *Tier) bind(ctx context.Context) (home, error) {
	if err := t.binding.lock(ctx); err != nil {
		return home{}, err
	}
	defer t.binding.unlock()
	for !t.bound.Load() {
		if err := t.Check(ctx); err != nil {
			return home{}, err
		}
		h, version, err := getValue[home](ctx, t.store.config.Meta, homeKey)
		if err == nil && h.Store != t.objects.String() {
			if h.Store = t.objects.String(); version == meta.Absent {
				h.Folder = fmt.Sprintf("%0*x", folderDigits, rand.Uint64())
			}
			_, err = putValue(ctx, t.store.config.Meta, homeKey, h, version)
		}
		if err == nil {
			t.home.Store(&h)
			t.bound.Store(true)
		} else if !errors.Is(err, meta.ErrConflict) {
			return home{}, err
		}
	}
	return *t.home.Load(), nil
}

// TierStats counts a tier's work, and what the open logs have in it.
type TierStats struct {
	offload.ReadStats
	Offloaded, WrittenBytes, Failed, Deleted int64
	Ledgers, Bytes                           int64
}

// Stats needs an offload store.
func (t *Tier) Stats() TierStats {
	stats := TierStats{
		ReadStats: t.reader.Stats(), Offloaded: t.offloaded.Load(), WrittenBytes: t.writtenBytes.Load(),
		Failed: t.failures.Load(), Deleted: t.deleted.Load(),
	}
	for _, status := range t.Statuses() {
		stats.Ledgers, stats.Bytes = stats.Ledgers+status.Ledgers, stats.Bytes+status.Bytes
	}
	return stats
}
