package ledgerlog

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/streamrig/streamrig/internal/ledger"
)

// concurrentDeletes lets deletes share commits in the metadata store.
const concurrentDeletes = 32

type ledgerKind byte

const (
	kindData    ledgerKind = 'd'
	kindCursors ledgerKind = 'c'
)

// label says who made a ledger, so that Sweep can tell one that will never be
// listed in its log's record from one that is about to be.
type label struct {
	kind  ledgerKind
	owner uint64
	log   string
}

const labelHeaderBytes = 9

func (l label) encode() []byte {
	return append(binary.BigEndian.AppendUint64([]byte{byte(l.kind)}, l.owner), l.log...)
}

func decodeLabel(b []byte) (l label, ok bool) {
	if len(b) < labelHeaderBytes {
		return label{}, false
	}
	l = label{ledgerKind(b[0]), binary.BigEndian.Uint64(b[1:]), string(b[labelHeaderBytes:])}
	return l, l.kind == kindData || l.kind == kindCursors
}

// superseded reports that a ledger which the record does not list never will be:
// its maker has lost the log, or has moved on to a later ledger. The record of a
// deleted log is the zero one, whose owner is nobody's.
func (l label) superseded(id int64, record logRecord) bool {
	return l.owner != record.Owner || l.kind == kindData && id <= record.Newest || l.kind == kindCursors && id < record.Cursors
}

// discard deletes ledgers that no log lists.
func (s *Store) discard(ctx context.Context, ids []int64) error {
	var group errgroup.Group
	group.SetLimit(concurrentDeletes)
	for _, id := range ids {
		group.Go(func() error {
			if err := s.client.Delete(ctx, id); err != nil || s.config.OnDelete == nil {
				return err
			}
			return s.config.OnDelete(ctx, id)
		})
	}
	return group.Wait()
}

// discardOrWarn is for work that has succeeded whether or not the ledgers go.
func (s *Store) discardOrWarn(ctx context.Context, ids []int64) {
	if err := s.discard(ctx, ids); err != nil {
		s.config.Logger.Warn("unused ledgers are left for the next sweep", "ledgers", ids, "error", err)
	}
}

// Sweep deletes the ledgers that a crash or a failed delete left behind: those in
// the metadata that no log will use, and those among held, the ids that bookies
// hold, that have left the metadata. It may run while logs are in use, provided
// that held was collected before the call. It deletes nothing unless it can read
// all the metadata, nor any ledger whose id this metadata store never issued.
// The Tier then does the same for its objects, in the background.
func (s *Store) Sweep(ctx context.Context, held []int64) error {
	s.tier.sweepSoon()
	garbage, err := s.findGarbage(ctx, held)
	if err == nil {
		err = s.discard(ctx, garbage)
	}
	if err != nil {
		return fmt.Errorf("sweep unused ledgers: %w", err)
	}
	return nil
}

// findGarbage looks in the reverse of the order in which a ledger comes to be
// used: claim of the log, metadata, entries. So each view is at least as new as
// the one before it needs.
func (s *Store) findGarbage(ctx context.Context, held []int64) (garbage []int64, err error) {
	ids, _, err := getValue[idRecord](ctx, s.config.Meta, idsKey)
	if err != nil {
		return nil, err
	}
	ledgers, err := listValues[ledger.Metadata](ctx, s, ledgerPrefix)
	if err != nil {
		return nil, err
	}
	logs, err := listValues[logRecord](ctx, s, logPrefix)
	if err != nil {
		return nil, err
	}
	known := map[int64]bool{}
	for _, record := range logs {
		for _, id := range record.ledgers() {
			known[id] = true
		}
	}
	for key, metadata := range ledgers {
		id, err := strconv.ParseInt(key, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("metadata %q: %w", ledgerPrefix+key, err)
		}
		if l, ok := decodeLabel(metadata.Label); ok && !known[id] && l.superseded(id, logs[l.log]) {
			garbage = append(garbage, id)
		}
		known[id] = true
	}
	for _, id := range held {
		if !known[id] && id >= 1 && id <= ids.Reserved {
			garbage, known[id] = append(garbage, id), true
		}
	}
	return garbage, nil
}

// listValues returns the values under a prefix, by the rest of their keys.
func listValues[V value](ctx context.Context, s *Store, keyPrefix string) (map[string]V, error) {
	records, err := s.config.Meta.List(ctx, keyPrefix)
	if err != nil {
		return nil, err
	}
	values := make(map[string]V, len(records))
	for _, record := range records {
		if values[strings.TrimPrefix(record.Key, keyPrefix)], err = decodeValue[V](record); err != nil {
			return nil, err
		}
	}
	return values, nil
}
