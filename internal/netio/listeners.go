package netio

import (
	"errors"
	"net"
	"sync"
)

// Join makes one listener of several, so that a server has one limit on its connections. Its address is the first's.
func Join(listeners ...net.Listener) net.Listener {
	if len(listeners) == 1 {
		return listeners[0]
	}
	j := &joined{listeners: listeners, accepted: make(chan accepted), closed: make(chan struct{})}
	for _, listener := range listeners {
		go j.run(listener)
	}
	return j
}

type accepted struct {
	socket net.Conn
	err    error
}

type joined struct {
	listeners []net.Listener
	accepted  chan accepted
	closed    chan struct{}
	closing   sync.Once
}

func (j *joined) run(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case j.accepted <- accepted{socket, err}:
		case <-j.closed:
			if err == nil {
				_ = socket.Close()
			}
			return
		}
	}
}

func (j *joined) Accept() (net.Conn, error) {
	select {
	case a := <-j.accepted:
		return a.socket, a.err
	case <-j.closed:
		return nil, net.ErrClosed
	}
}

func (j *joined) Addr() net.Addr { return j.listeners[0].Addr() }

func (j *joined) Close() (err error) {
	j.closing.Do(func() { close(j.closed) })
	for _, listener := range j.listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}
