// Package pulsarserver serves a broker's topics over Pulsar's binary protocol.
//
// A connection has one goroutine that reads frames and one that writes them.
// SEND, FLOW and ACK are handled by the reader, in order; requests that wait for
// storage get a goroutine each. Receipts and messages are queued for the writer
// by whichever goroutine confirms an entry. Locks are taken in the order topic,
// admission or producer, connection, writer.
package pulsarserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/streamrig/streamrig/core/internal/auth"
	"github.com/streamrig/streamrig/core/internal/broker"
	"github.com/streamrig/streamrig/core/internal/roster"
	"github.com/streamrig/streamrig/internal/netio"
)

const (
	maxConnections = 10_000
	// publishBytes bounds the entries, over all connections, that wait for storage.
	publishBytes = 64 << 20
)

// Config describes the server to its clients.
type Config struct {
	Version, Cluster string
	MaxMessageBytes  int
	// Guard is nil without authentication.
	Guard *auth.Guard
	// Locate gives a topic's broker. It is nil for a standalone.
	Locate func(context.Context, broker.Name) (roster.Member, error)
}

// Server is a running front end.
type Server struct {
	*netio.Acceptor
	config    Config
	broker    *broker.Broker
	publishes netio.Budget
	slow      slowFrames
	// Names that the broker makes up for producers must not recur, on any broker or after a restart.
	namePrefix  string
	lastName    atomic.Uint64
	connections atomic.Int64
}

// Serve answers the listener's connections in the background until Close.
func Serve(listener net.Listener, b *broker.Broker, config Config) *Server {
	s := &Server{
		config: config, broker: b, namePrefix: config.Cluster + "-" + rand.Text()[:16],
		publishes: netio.Budget{Limit: publishBytes},
	}
	s.Acceptor = netio.Accept(listener, maxConnections, s.serve)
	return s
}

// Connections counts the open connections.
func (s *Server) Connections() int64 { return s.connections.Load() }

func (s *Server) newProducerName() string {
	return fmt.Sprintf("%s-%d", s.namePrefix, s.lastName.Add(1))
}
