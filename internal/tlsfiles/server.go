// Package tlsfiles sets up TLS from PEM files, for listeners and for dialling.
//
// The files are looked at on every handshake, so a change applies to the next
// connection. Files that cannot be used leave the last good ones in force.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// DefaultNodeUnit is the organizational unit (OU) that marks a node's certificate.
const DefaultNodeUnit = "streamrig-node"

// Server names a listener's files.
type Server struct {
	CertFile, KeyFile string
	// CAFile, if set, verifies the clients that show a certificate. Without it none is asked for.
	CAFile string
	// NodeUnit, if set, admits only peers whose certificate has that OU. The listener's own must have it too.
	NodeUnit string
}

// Config loads the files, and returns a configuration that follows them.
func (s Server) Config() (*tls.Config, error) {
	pair, err := watchPair(s.CertFile, s.KeyFile, s.NodeUnit)
	if err != nil {
		return nil, err
	}
	authorities, err := watchAuthorities(s.CAFile)
	switch {
	case err != nil:
		return nil, err
	case pair == nil:
		return nil, errors.New("a TLS listener needs a certificate and its key")
	case s.NodeUnit != "" && authorities == nil:
		return nil, errors.New("links between nodes need a CA file to verify each other")
	}
	outer := &tls.Config{MinVersion: tls.VersionTLS12}
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{
			MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair.current()}, ClientCAs: authorities.current(),
			NextProtos: outer.NextProtos, DynamicRecordSizingDisabled: true,
			SessionTicketsDisabled: true, // A resumed session would outlive the files that admitted it.
		}
		if s.NodeUnit != "" {
			config.ClientAuth = tls.RequireAndVerifyClientCert
			config.VerifyConnection = func(state tls.ConnectionState) error { return checkNode(state.PeerCertificates[0], s.NodeUnit) }
		} else if authorities != nil {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return config, nil
	}
	return outer, nil
}

// Peer is the verified certificate of a connection's other end, or nil. It takes an http.Request's TLS.
func Peer(state *tls.ConnectionState) *x509.Certificate {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	return state.VerifiedChains[0][0]
}

// IsNode reports whether a verified certificate, which may be nil, is that of a node.
func IsNode(certificate *x509.Certificate, unit string) bool {
	return certificate != nil && unit != "" && slices.Contains(certificate.Subject.OrganizationalUnit, unit)
}

func checkNode(certificate *x509.Certificate, unit string) error {
	if !IsNode(certificate, unit) {
		return fmt.Errorf("the certificate of %.200q is not a node's: its subject lacks OU=%s", certificate.Subject, unit)
	}
	return nil
}

// checkOwn finds at once what every other node would refuse.
func checkOwn(certificate *x509.Certificate, unit string) error {
	allows := func(usage x509.ExtKeyUsage) bool {
		usages := certificate.ExtKeyUsage
		return len(usages) == 0 || slices.Contains(usages, usage) || slices.Contains(usages, x509.ExtKeyUsageAny)
	}
	if !allows(x509.ExtKeyUsageServerAuth) || !allows(x509.ExtKeyUsageClientAuth) {
		return errors.New("a node's certificate needs the extended key usages serverAuth and clientAuth")
	}
	return checkNode(certificate, unit)
}
