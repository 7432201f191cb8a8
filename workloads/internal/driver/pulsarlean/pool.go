package pulsarlean

import (
	"context"
	"fmt"

	"github.com/streamrig/streamrig/workloads/internal/driver/pulsaradmin"
)

// lane tells apart the connections to one broker.
type lane struct {
	role  role
	index int
}

type role int

const (
	lookups role = iota
	producing
	sharedConsuming
	soleConsuming
)

type connKey struct {
	route
	lane
}

// dial is an attempt to connect, which all who want the connection share.
type dial struct {
	done chan struct{}
	conn *conn
	err  error
}

// result returns the connection if it is up, and reports whether the attempt has ended.
func (d *dial) result() (live *conn, ended bool) {
	select {
	case <-d.done:
		if d.err != nil || d.conn.life.Err() != nil {
			return nil, true
		}
		return d.conn, true
	default:
		return nil, false
	}
}

// connect returns a lane's connection, and dials if there is none or it has broken.
func (c *client) connect(ctx context.Context, key connKey) (*conn, error) {
	d := c.dialFor(key)
	select {
	case <-d.done:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer from pulsar://%s: %w", key.addr, context.Cause(ctx))
	}
}

func (c *client) dialFor(key connKey) *dial {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.dials[key]; d != nil {
		if live, ended := d.result(); live != nil || !ended {
			return d
		}
	}
	d := &dial{done: make(chan struct{})}
	c.dials[key] = d
	go func() {
		defer close(d.done)
		var session *pulsaradmin.Session
		if session, d.err = pulsaradmin.Dial(c.life, key.addr, key.proxyTo, c.plan.Access); d.err == nil {
			d.conn = newConn(c.life, key.addr, session)
		}
	}()
	return d
}

// liveConns lists the connections that carry messages.
func (c *client) liveConns() (conns []*conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, d := range c.dials {
		if live, _ := d.result(); live != nil && key.role != lookups {
			conns = append(conns, live)
		}
	}
	return conns
}
