package etcd

import (
	"cmp"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/streamrig/streamrig/internal/netio"
	"github.com/streamrig/streamrig/internal/tlsfiles"
)

// Node is an Embedded that others reach, with TLS or without. With TLS it has
// listeners of its own, since etcd's admit any certificate of the CA, and never
// read its file again.
type Node struct {
	*Embedded
	files tlsfiles.Server
	// Without TLS the rest is unused. A single node has no peers.
	clients, peers net.Listener
	rpc            *grpc.Server
	peerServer     *http.Server
	serving        sync.WaitGroup
	closing        chan struct{}
}

// Listen is Serve with TLS for clients and peers alike, unless files is zero.
func Listen(dir string, network Network, files tlsfiles.Server) (_ *Node, err error) {
	n := &Node{files: files, closing: make(chan struct{})}
	if files != (tlsfiles.Server{}) {
		network.secure = n
	}
	if n.Embedded, err = Serve(dir, network, nil); err != nil {
		n.closePorts()
		return nil, err
	}
	if n.clients != nil {
		n.serve()
	}
	return n, nil
}

// takePorts opens the listeners of a configuration, and takes them out of it.
func (n *Node) takePorts(c *embed.Config) error {
	forClients, err := n.files.Config()
	forPeers, peerErr := n.files.Config()
	if err := cmp.Or(err, peerErr); err != nil {
		return err
	}
	forClients.NextProtos = []string{"h2"}
	clients, err := net.Listen("tcp", c.ListenClientUrls[0].Host)
	if err != nil {
		return err
	}
	n.clients = netio.TLSListener(clients, forClients)
	if len(c.ListenPeerUrls) > 0 {
		peers, err := transport.NewListenerWithOpts(c.ListenPeerUrls[0].Host, "http", transport.WithTimeout(rafthttp.ConnReadTimeout, rafthttp.ConnWriteTimeout))
		if err != nil {
			return err
		}
		n.peers = tls.NewListener(peers, forPeers)
		c.PeerTLSInfo = transport.TLSInfo{CertFile: n.files.CertFile, KeyFile: n.files.KeyFile, TrustedCAFile: n.files.CAFile}
	}
	c.ListenClientUrls, c.ListenPeerUrls = nil, nil
	return nil
}

// serve answers peers at once, and clients when the node is ready. Serving ends with an error at Close.
func (n *Node) serve() {
	server := n.server.Server
	n.rpc = v3rpc.Server(server, nil, nil, grpc.WaitForHandlers(true), grpc.ConnectionTimeout(netio.HandshakeTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime}))
	n.serving.Go(func() {
		select {
		case <-server.ReadyNotify():
			_ = n.rpc.Serve(n.clients)
		case <-n.closing:
		}
	})
	if n.peers != nil {
		n.peerServer = &http.Server{
			Handler: etcdhttp.NewPeerHandler(n.server.GetLogger(), server), ErrorLog: log.New(io.Discard, "", 0),
			ReadHeaderTimeout: netio.HandshakeTimeout, ReadTimeout: 5 * time.Minute,
		}
		n.serving.Go(func() { _ = n.peerServer.Serve(n.peers) })
	}
}

// Addr is where the node listens for clients.
func (n *Node) Addr() net.Addr {
	if n.clients != nil {
		return n.clients.Addr()
	}
	return n.Embedded.Addr()
}

// Close stops the node. It may be called once. The peers' port closes last, since a leader needs it to hand over.
func (n *Node) Close() error {
	close(n.closing)
	if n.rpc != nil {
		n.logLevel.SetLevel(zap.DPanicLevel) // etcd logs the requests that this interrupts as errors.
		defer time.AfterFunc(drainTimeout, n.rpc.Stop).Stop()
		n.rpc.GracefulStop()
	}
	defer n.closePorts()
	return n.Embedded.Close()
}

// closePorts ignores errors, since a port that was served is closed twice.
func (n *Node) closePorts() {
	if n.peerServer != nil {
		_ = n.peerServer.Close()
	}
	for _, listener := range []net.Listener{n.clients, n.peers} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	n.serving.Wait()
}
