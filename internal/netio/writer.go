package netio

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/streamrig/streamrig/internal/buf"
)

// Writer queues frames from any goroutine and sends whatever has gathered in
// one vectored write. Queueing never blocks, so it is safe under locks and in
// completion callbacks; users bound the queue with Full or WaitForRoom.
type Writer struct {
	conn       net.Conn
	limitBytes int64
	onRoom     func()
	queued     atomic.Int64
	done       chan struct{}

	mu       sync.Mutex
	work     sync.Cond
	room     sync.Cond
	pending  *queue
	closed   bool
	wantRoom bool
}

// NewWriter starts the goroutine that writes to conn, and closes conn when a
// write fails. If onRoom is not nil, that goroutine calls it, holding no lock,
// when a queue that Full reported has drained to half of limitBytes.
func NewWriter(conn net.Conn, limitBytes int, onRoom func()) *Writer {
	w := &Writer{conn: conn, limitBytes: int64(limitBytes), onRoom: onRoom, pending: new(queue), done: make(chan struct{})}
	w.work.L, w.room.L = &w.mu, &w.mu
	go w.run()
	return w
}

// Send queues a copy of head and then the bodies, which it retains. Frames
// queued after Close or after a failed write are dropped.
func (w *Writer) Send(head []byte, bodies ...buf.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	before := w.pending.bytes
	w.pending.copyIn(head)
	for _, body := range bodies {
		w.pending.add(body)
	}
	w.queued.Add(w.pending.bytes - before)
	w.work.Signal()
}

// Full reports whether the queue is at its limit, and if so arranges a call of onRoom.
func (w *Writer) Full() bool {
	if w.queued.Load() < w.limitBytes {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	full := w.queued.Load() >= w.limitBytes
	w.wantRoom = w.wantRoom || full
	return full
}

// Queued is the number of bytes that have yet to be written.
func (w *Writer) Queued() int { return int(w.queued.Load()) }

// WaitForRoom blocks while the queue holds limitBytes or more and the Writer is open.
func (w *Writer) WaitForRoom(limitBytes int) {
	if w.queued.Load() < int64(limitBytes) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed && w.queued.Load() >= int64(limitBytes) {
		w.room.Wait()
	}
}

// Close sends what is queued, closes the connection and waits for the
// goroutine. To bound the wait, first close the connection or set a deadline.
func (w *Writer) Close() {
	w.stop()
	<-w.done
}

func (w *Writer) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.work.Signal()
	w.room.Broadcast()
}

func (w *Writer) run() {
	defer close(w.done)
	var unsent net.Buffers
	secure, _ := w.conn.(*TLSConn)
	var err error
	for q := w.swap(new(queue)); q != nil; q = w.swap(q) {
		if err == nil {
			if unsent = q.vectors; secure != nil {
				err = secure.writeVectors(unsent)
			} else {
				_, err = unsent.WriteTo(w.conn)
			}
			if err != nil {
				w.stop()
			}
		}
		w.sent(q.reset())
	}
	_ = w.conn.Close() // The reading side reports a broken connection.
}

// swap trades an empty queue for the pending one, or for nil at the end.
func (w *Writer) swap(empty *queue) *queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.pending.bytes == 0 {
		if w.closed {
			return nil
		}
		w.work.Wait()
	}
	q := w.pending
	w.pending = empty
	return q
}

func (w *Writer) sent(bytes int64) {
	w.mu.Lock()
	notify := w.queued.Add(-bytes) <= w.limitBytes/2 && w.wantRoom && !w.closed
	w.wantRoom = w.wantRoom && !notify
	w.room.Broadcast()
	w.mu.Unlock()
	if notify && w.onRoom != nil {
		w.onRoom()
	}
}
