package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/streamrig/streamrig/core/internal/bookie"
	"github.com/streamrig/streamrig/core/internal/collector"
	"github.com/streamrig/streamrig/core/internal/cookie"
	"github.com/streamrig/streamrig/core/internal/ledgerlog"
	"github.com/streamrig/streamrig/core/internal/roster"
	"github.com/streamrig/streamrig/internal/datadir"
)

const (
	// cookieInterval is how old a snapshot must be for its restoration after a crash to show.
	cookieInterval = 5 * time.Second
	// A bookie stops in good time even if the metadata servers do not answer.
	lastCookieTimeout = time.Second
)

// bookieMember is a bookie's part in its cluster.
type bookieMember struct {
	cluster      *cluster
	store        *bookie.Bookie
	keeper       *cookie.Keeper
	registration *roster.Registration
}

// joinCluster opens the storage if its cookies allow, and serves it under its name.
func (b *Bookie) joinCluster(ctx context.Context, config BookieConfig, id identity) (err error) {
	self := roster.Member{Kind: roster.Bookie, Name: config.Name}
	self.Addr, err = config.advertised(b.wire)
	if err := cmp.Or(err, config.advertisedPair(b.http, &self.HTTPAddr, &self.HTTPTLSAddr)); err != nil {
		return err
	}
	m := new(bookieMember)
	if m.cluster, err = b.node.connect(ctx, config.Membership, roster.Config{}); err != nil {
		return err
	}
	if err := m.open(ctx, b.node, config, id); err != nil {
		return err
	}
	// Registering first keeps a second process from touching a running bookie's cookie.
	if m.registration, err = b.node.join(ctx, m.cluster, self); err != nil {
		return err
	}
	if err := m.keeper.Advance(ctx); err != nil && (m.keeper.Newcomer || !datadir.NoSpace(err)) {
		return fmt.Errorf("store the bookie's cookie: %w", err)
	}
	m.registration.SetWritable(m.store.Err() == nil)
	b.node.onClose(m.start())
	self, _ = m.registration.Self()
	b.serve(m.store, self.Incarnation)
	return m.registration.Published(ctx)
}

func (m *bookieMember) open(ctx context.Context, n *node, config BookieConfig, id identity) (err error) {
	m.keeper, err = cookie.Check(ctx, cookie.Config{FS: n.disk, Dirs: cookieDirs(config.Storage), Meta: m.cluster.meta, Name: config.Name})
	if err != nil {
		return err
	}
	catalog := ledgerlog.Catalog{Meta: m.cluster.meta}
	if m.store, err = n.openOnlyBookie(config.Storage, id, catalog.IsOpen); err != nil {
		return err
	}
	if err := m.keeper.CheckHeld(len(m.store.Ledgers())); err != nil || !m.keeper.Successor {
		return err
	}
	lastID, err := catalog.LastID(ctx)
	if err != nil {
		return err
	}
	return m.store.Distrust(lastID)
}

// start begins the background work. Once that has been stopped, a last cookie
// outdates every snapshot of the running bookie.
func (m *bookieMember) start() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	disowned := make(chan bool)
	work.Go(func() { collector.Collector{Bookie: m.store, Meta: m.cluster.meta, Verify: m.keeper.Verify}.Run(ctx) })
	work.Go(func() { m.keepCookie(ctx, disowned) })
	work.Go(func() { m.publish(ctx, disowned) })
	return func() error {
		cancel()
		work.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), lastCookieTimeout)
		defer cancel()
		_ = m.keeper.Advance(ctx) // The one before it stays valid.
		return nil
	}
}

// keepCookie waits out outages and full disks.
func (m *bookieMember) keepCookie(ctx context.Context, disowned chan<- bool) {
	for was, failing := false, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(cookieInterval):
		}
		err := m.keeper.Advance(ctx)
		is := errors.Is(err, cookie.ErrRefused)
		if err != nil && !is && !failing && ctx.Err() == nil {
			slog.Warn("bookie cannot renew its cookie; trying on", "error", err)
		}
		if failing = err != nil; is != was && (is || err == nil) {
			if was = is; is {
				slog.Error("bookie takes no new ledgers, and deletes none", "error", err)
			}
			select {
			case disowned <- is:
			case <-ctx.Done():
			}
		}
	}
}

func (m *bookieMember) publish(ctx context.Context, disowned <-chan bool) {
	for isDisowned := false; ; m.registration.SetWritable(!isDisowned && m.store.Err() == nil) {
		select {
		case <-ctx.Done():
			return
		case <-m.store.Changed():
		case isDisowned = <-disowned:
		}
	}
}
