package netio

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// acceptPause lets a shortage of file descriptors pass.
const acceptPause = 50 * time.Millisecond

// Acceptor serves each connection of a listener on a goroutine of its own.
type Acceptor struct {
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Accept starts accepting. Connections beyond maxConnections are closed at
// once. serve owns its socket, which is past any TLS handshake, and returns
// soon after its context ends.
func Accept(listener net.Listener, maxConnections int, serve func(context.Context, net.Conn)) *Acceptor {
	ctx, cancel := context.WithCancel(context.Background())
	a := &Acceptor{listener: listener, cancel: cancel}
	slots := make(chan struct{}, maxConnections)
	a.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				slog.Warn("cannot accept a connection", "address", listener.Addr(), "error", err)
				time.Sleep(acceptPause)
				continue
			}
			select {
			case slots <- struct{}{}:
				a.running.Go(func() {
					if established(ctx, socket) {
						serve(ctx, socket)
					}
					<-slots
				})
			default:
				slog.Warn("too many connections", "address", listener.Addr(), "peer", socket.RemoteAddr(), "limit", maxConnections)
				_ = socket.Close()
			}
		}
	})
	return a
}

// Addr is the address that is listened on.
func (a *Acceptor) Addr() net.Addr { return a.listener.Addr() }

// Close closes the listener and waits for every connection to be served to its end.
func (a *Acceptor) Close() error {
	err := a.listener.Close()
	a.cancel()
	a.running.Wait()
	return err
}
