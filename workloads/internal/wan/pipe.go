package wan

import (
	"context"
	"net"
	"sort"
	"sync"
	"time"

	"github.com/streamrig/streamrig/internal/fifo"
)

const (
	blockBytes = 512 << 10
	// maxHeldBytes is the most that one connection has on the way: 5 GB/s at a delay of 50 ms.
	maxHeldBytes = 256 << 20
	// maxOverdueBytes stands for the receiver's window: no more is read while so much has arrived and not been taken.
	maxOverdueBytes = 4 << 20
	// queueTime is how much a sender may queue before a full link. It has to outlast a late timer.
	queueTime = 20 * time.Millisecond
)

var blocks = sync.Pool{New: func() any { return new([blockBytes]byte) }}

// piece is the bytes of one read. Without any, it is the end of the stream.
type piece struct {
	bytes []byte
	due   time.Time
	// offset counts the bytes before it.
	offset int64
	// last is the block that it fills, which is free once it is written.
	last *[blockBytes]byte
}

// pipe is one direction of one connection. Its bytes are read into blocks and written from them.
type pipe struct {
	link *Link
	way  *direction

	mu     sync.Mutex
	pieces fifo.Queue[piece]
	// added and taken wake the writer and the reader.
	added, taken chan struct{}
}

func newPipe(l *Link, way *direction) *pipe {
	return &pipe{link: l, way: way, added: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await waits for wake-ups until ready, which is called with the lock held.
func (p *pipe) await(ctx context.Context, woken chan struct{}, ready func() bool) bool {
	for {
		p.mu.Lock()
		ok := ready()
		p.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return false
		}
	}
}

func (p *pipe) run(ctx context.Context, hangUp func(), from, to net.Conn) {
	var reading sync.WaitGroup
	reading.Go(func() { p.fill(ctx, from) })
	if half, ok := to.(*net.TCPConn); !p.drain(ctx, to) || !ok || half.CloseWrite() != nil {
		hangUp()
	}
	reading.Wait()
}

// arrived counts the pieces that are due.
func (p *pipe) arrived() int {
	now := time.Now()
	return sort.Search(p.pieces.Len(), func(i int) bool { return p.pieces.At(i).due.After(now) })
}

func (p *pipe) bytesOfFirst(count int) int64 {
	if count == 0 {
		return 0
	}
	last := p.pieces.At(count - 1)
	return last.offset + int64(len(last.bytes)) - p.pieces.At(0).offset
}

func (p *pipe) hasRoom() bool {
	return p.bytesOfFirst(p.pieces.Len()) < maxHeldBytes && p.bytesOfFirst(p.arrived()) < maxOverdueBytes
}

func (p *pipe) fill(ctx context.Context, from net.Conn) {
	most := blockBytes
	if rate := p.link.bytesPerSec; rate > 0 {
		most = min(most, max(1500, rate/200))
	}
	var block *[blockBytes]byte
	var free []byte
	var offset int64
	var departs time.Time
	for p.link.passAt(ctx, departs.Add(-queueTime)) && p.await(ctx, p.taken, p.hasRoom) {
		if len(free) == 0 {
			block, _ = blocks.Get().(*[blockBytes]byte)
			free = block[:]
		}
		n, _ := from.Read(free[:min(len(free), most)]) // A socket gives bytes or an error, and any error ends the stream.
		departs = p.link.depart(p.way, n)
		read := piece{bytes: free[:n], due: departs.Add(p.link.delay), offset: offset}
		if free, offset = free[n:], offset+int64(n); len(free) == 0 {
			read.last = block
		}
		p.mu.Lock()
		p.pieces.Push(read)
		p.mu.Unlock()
		if wake(p.added); n == 0 {
			return
		}
	}
}

// drain reports whether it has written the whole stream.
func (p *pipe) drain(ctx context.Context, to net.Conn) bool {
	var due time.Time
	hasPiece := func() bool {
		if p.pieces.Len() > 0 {
			due = p.pieces.At(0).due
		}
		return p.pieces.Len() > 0
	}
	var batch net.Buffers
	for ended := false; !ended; {
		if !p.await(ctx, p.added, hasPiece) || !p.link.passAt(ctx, due) {
			return false
		}
		p.mu.Lock()
		batch = batch[:0]
		for i := range p.arrived() {
			bytes := p.pieces.At(i).bytes
			batch, ended = append(batch, bytes), len(bytes) == 0
		}
		p.mu.Unlock()
		unwritten := batch
		n, err := unwritten.WriteTo(to)
		if p.way.carried.Add(n); err != nil {
			return false
		}
		p.release(len(batch))
	}
	return true
}

func (p *pipe) release(count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range count {
		if block := p.pieces.Pop().last; block != nil {
			blocks.Put(block)
		}
	}
	wake(p.taken)
}
