package ledgers

import (
	"context"
	"sync"
	"time"

	"github.com/streamrig/streamrig/internal/buf"
	"github.com/streamrig/streamrig/internal/fifo"
	"github.com/streamrig/streamrig/internal/ledger"
	"github.com/streamrig/streamrig/workloads/internal/driver"
)

// partition is one ledger. A topic's producers share its single writer.
type partition struct {
	driver *bookies
	index  int
	writer *ledger.Writer

	mu      sync.Mutex
	pending fifo.Queue[pendingAdd]
	// tails are signalled when an entry is confirmed.
	tails []chan<- struct{}
}

type pendingAdd struct {
	producer          *producer
	scheduled, charge int64
}

type producer struct {
	partitions []*partition
	// values is Send's alone. Close may overtake a Send, so it leaves the last block to the collector.
	values buf.Slab

	mu        sync.Mutex
	acks      driver.Acks // nil once closed
	scheduled [1]int64
}

func (d *bookies) NewProducer(_ context.Context, topic driver.Topic, acks driver.Acks) (driver.Producer, error) {
	partitions, err := d.partitionsOf(topic)
	return &producer{partitions: partitions, acks: acks}, err
}

func (p *producer) Send(ctx context.Context, m *driver.Message, _ time.Duration) error {
	to, size := p.partitions[m.Partition], len(m.Head)+len(m.Body)
	charge := int64(max(size, minAddBytes))
	if err := to.driver.unanswered.Acquire(ctx, charge); err != nil {
		return err
	}
	value, _ := p.values.Get(size)
	defer value.Release()
	copy(value.B[copy(value.B, m.Head):], m.Body)

	to.mu.Lock()
	defer to.mu.Unlock()
	if _, err := to.writer.Add(nil, value, to); err != nil {
		to.driver.unanswered.Release(charge)
		return err
	}
	to.pending.Push(pendingAdd{p, m.Scheduled, charge})
	return nil
}

// Flush has nothing to do: adds are not batched.
func (p *producer) Flush(time.Duration) time.Duration { return driver.Never }

func (p *producer) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acks = nil
	return nil
}

// Added implements ledger.Waiter.
func (p *partition) Added(_, _ int64, err error) {
	p.mu.Lock()
	add, tails := p.pending.Pop(), p.tails
	p.mu.Unlock()
	add.producer.report(p.index, add.scheduled, err)
	p.driver.unanswered.Release(add.charge)
	if err != nil {
		// A ledger takes nothing after a failed add.
		p.driver.options.Failed(err)
	}
	for _, tail := range tails {
		select {
		case tail <- struct{}{}:
		default:
		}
	}
}

func (p *producer) report(partition int, scheduled int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.acks != nil {
		p.scheduled[0] = scheduled
		p.acks.Acked(partition, p.scheduled[:], err)
	}
}
