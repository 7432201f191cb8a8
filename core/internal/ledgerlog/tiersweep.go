package ledgerlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamrig/streamrig/core/internal/meta"
	"github.com/streamrig/streamrig/core/internal/offload"
)

const (
	// abandonedAfter ends the intent of a log that nobody has opened since its owner died.
	abandonedAfter = 6 * time.Hour
	// maxGarbage bounds the queue of deletions. What does not fit is left to the sweep.
	maxGarbage              = 1 << 16
	concurrentObjectDeletes = 8
)

// discard has Run delete the objects that a change of a record has left unused. So no caller waits for the store.
func (t *Tier) discard(before, after logRecord) {
	if !t.Enabled() {
		return
	}
	kept := map[upload]bool{}
	for _, u := range after.objects() {
		kept[u] = true
	}
	unused := slices.DeleteFunc(before.objects(), func(u upload) bool { return kept[u] })
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(unused) > 0 && len(t.garbage) < maxGarbage {
		t.garbage = append(t.garbage, unused...)
		nudge(t.wakeTidy)
	}
}

// sweepSoon has Run look for the objects that a crash or an outage left behind.
func (t *Tier) sweepSoon() {
	t.sweepDue.Store(true)
	nudge(t.wakeTidy)
}

func (t *Tier) tidy(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wakeTidy:
		}
		t.mu.Lock()
		garbage := t.garbage
		t.garbage = nil
		t.mu.Unlock()
		h, err := t.findHome(ctx)
		if err == nil && h.Folder != "" {
			err = t.delete(ctx, h, garbage)
			if t.sweepDue.Swap(false) {
				err = errors.Join(err, t.sweep(ctx, h))
			}
		}
		if err != nil && ctx.Err() == nil {
			t.store.config.Logger.Warn("unused objects are left for the next sweep", "store", t.objects.String(), "error", err)
		}
	}
}

func (t *Tier) delete(ctx context.Context, h home, garbage []upload) error {
	var group errgroup.Group
	group.SetLimit(concurrentObjectDeletes)
	for _, u := range garbage {
		group.Go(func() error {
			err := t.objects.Delete(ctx, h.key(u))
			if err == nil {
				t.deleted.Add(1)
			}
			return err
		})
	}
	return group.Wait()
}

// sweep lists the objects before it reads the records, because an upload is named
// before it starts. It deletes nothing unless it can read them all, nor an object
// whose ledger id this metadata store never issued.
func (t *Tier) sweep(ctx context.Context, h home) error {
	keys, err := t.objects.List(ctx, h.Folder)
	if err != nil || len(keys) == 0 {
		return err
	}
	store := t.store.config.Meta
	ids, _, idsErr := getValue[idRecord](ctx, store, idsKey)
	records, listErr := store.List(ctx, logPrefix)
	if err := errors.Join(idsErr, listErr); err != nil {
		return err
	}
	named := map[upload]bool{}
	for _, stored := range records {
		record, err := decodeValue[logRecord](stored)
		if err != nil {
			return err
		}
		if u := record.Uploading; u.Ledger != 0 && time.Since(time.UnixMilli(u.SinceMillis)) >= abandonedAfter {
			without := record.uploaded(u.upload, nil)
			if _, err := putValue(ctx, store, stored.Key, without, stored.Version); err == nil {
				record = without
			} else if !errors.Is(err, meta.ErrConflict) {
				return err
			}
		}
		for _, u := range record.objects() {
			named[u] = true
		}
	}
	var garbage []upload
	for _, key := range keys {
		if u, ours := h.parse(key); ours && !named[u] && u.Ledger <= ids.Reserved {
			garbage = append(garbage, u)
		}
	}
	return t.delete(ctx, h, garbage)
}

// Offloaded is a ledger that has a copy in the offload store.
type Offloaded struct {
	extent
	Log       string
	Object    offload.Object
	Store     string
	Bytes     int64
	OnBookies bool
}

// Offloaded lists those ledgers in order of id. One that has left the bookies is not in List.
func (c Catalog) Offloaded(ctx context.Context) (found []Offloaded, _ error) {
	records, listErr := c.Meta.List(ctx, logPrefix)
	h, _, homeErr := getValue[home](ctx, c.Meta, homeKey)
	if err := errors.Join(listErr, homeErr); err != nil {
		return nil, err
	}
	for _, stored := range records {
		record, err := decodeValue[logRecord](stored)
		if err != nil {
			return nil, err
		}
		for _, e := range record.Sealed {
			if e.Copy != nil {
				found = append(found, Offloaded{e, stored.Key[len(logPrefix):], h.object(e), h.Store, e.Copy.Bytes, e.onBookies()})
			}
		}
	}
	if len(found) > 0 && h.Folder == "" {
		return nil, damaged(fmt.Sprintf("%d ledgers are offloaded, but the metadata %q is missing", len(found), homeKey))
	}
	slices.SortFunc(found, func(a, b Offloaded) int { return cmp.Compare(a.Ledger, b.Ledger) })
	return found, nil
}

// Verify reads the ledger's object, and checks every byte of it.
func (o Offloaded) Verify(ctx context.Context, store offload.Store) error {
	_, err := verifyExtent(ctx, store, o.Object, o.extent)
	return err
}
