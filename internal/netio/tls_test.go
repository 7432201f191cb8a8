package netio_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamrig/streamrig/internal/buf"
	"github.com/streamrig/streamrig/internal/netio"
	"github.com/streamrig/streamrig/internal/tlsfiles/tlstest"
)

type countedConn struct {
	net.Conn
	writes, bytes atomic.Int64
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	c.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// dialTLS connects to a server that hands its side to use, beside a plain port.
func dialTLS(t testing.TB, use func(net.Conn)) (net.Conn, *countedConn) {
	ca := tlstest.New(t)
	config, err := ca.Server("server").Config()
	plain, plainErr := net.Listen("tcp", "127.0.0.1:0")
	secure, secureErr := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || plainErr != nil || secureErr != nil {
		t.Fatal(err, plainErr, secureErr)
	}
	server := netio.Accept(netio.Join(plain, netio.TLSListener(secure, config)), 1, func(_ context.Context, socket net.Conn) {
		use(socket)
		_ = socket.Close()
	})
	t.Cleanup(func() { _ = server.Close() })
	socket, err := net.Dial("tcp", secure.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	counted := &countedConn{Conn: socket}
	conn, err := ca.Dialer("").Secure(t.Context(), counted, secure.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	counted.writes.Store(0)
	counted.bytes.Store(0)
	return conn, counted
}

func TestTLSSendsFullRecordsInFewWrites(t *testing.T) {
	received := make(chan []byte, 1)
	conn, counted := dialTLS(t, func(socket net.Conn) {
		all, _ := io.ReadAll(socket)
		received <- all
	})
	var want, frame []byte
	var pieces []netio.Piece
	for i := range 300 {
		body := make([]byte, []int{1, 2048, 3000, 16 << 10, 16<<10 + 1, 70_000}[i%6])
		_, _ = rand.Read(body)
		frame, want = append(frame, byte(i)), append(append(want, byte(i)), body...)
		pieces = append(pieces, netio.Piece{At: len(frame), Body: buf.Wrap(body)})
	}
	w := netio.NewWriter(conn, 1<<30, nil)
	w.SendPieces(frame, pieces)
	w.Close()
	if got := <-received; !bytes.Equal(got, want) {
		t.Fatalf("%d bytes came for %d, or others", len(got), len(want))
	}
	const recordOverhead = 22
	size := int64(len(want))
	if records, writes := (counted.bytes.Load()-size)/recordOverhead, counted.writes.Load(); records != size>>14+1 || writes > size/(200<<10) {
		t.Errorf("%d bytes took %d records and %d writes", size, records, writes)
	}
}

func TestClosingTLSEndsAStuckWrite(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	conn, counted := dialTLS(t, func(net.Conn) { <-release })
	w := netio.NewWriter(conn, 1<<30, nil)
	w.Send(nil, buf.Wrap(make([]byte, 64<<20)))
	for counted.writes.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	_ = conn.Close()
	w.Close()
	if counted.bytes.Load() >= 64<<20 {
		t.Error("all was written to a peer that does not read")
	}
}

func TestASilentPeerEndsAHandshake(t *testing.T) {
	config := tlstest.New(t).Dialer("").Config()
	config.ServerName = "localhost"
	synctest.Test(t, func(t *testing.T) {
		socket, _ := net.Pipe()
		began := time.Now()
		if err := netio.TLSClient(socket, config).Establish(t.Context()); err == nil || time.Since(began) != netio.HandshakeTimeout {
			t.Fatal(err, time.Since(began))
		}
	})
}

func BenchmarkTLSWriter(b *testing.B) {
	conn, _ := dialTLS(b, func(socket net.Conn) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, socket, make([]byte, 256<<10))
	})
	w := netio.NewWriter(conn, 1<<20, nil)
	head, body := make([]byte, 32), buf.Wrap(make([]byte, 4<<10))
	b.SetBytes(int64(len(head) + len(body.B)))
	for b.Loop() {
		w.WaitForRoom(1 << 20)
		w.Send(head, body)
	}
	w.Close()
}
