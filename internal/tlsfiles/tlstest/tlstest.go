// Package tlstest makes throw-away certificates for tests.
package tlstest

import (
	"testing"

	"github.com/streamrig/streamrig/internal/tlsfiles"
)

// CA is an authority in a test's temporary directory. Its certificate is in File.
type CA struct {
	*tlsfiles.Authority
	t testing.TB
}

// New makes an authority that trusts no other.
func New(t testing.TB) *CA {
	t.Helper()
	authority, err := tlsfiles.NewAuthority(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &CA{authority, t}
}

// Issue writes a certificate and its key, over any that had the same name.
func (ca *CA) Issue(subject tlsfiles.Subject) (certFile, keyFile string) {
	ca.t.Helper()
	certFile, keyFile, err := ca.Authority.Issue(subject)
	if err != nil {
		ca.t.Fatal(err)
	}
	return certFile, keyFile
}

// Server returns the files of a node on loopback, or on the given hosts.
func (ca *CA) Server(name string, hosts ...string) tlsfiles.Server {
	ca.t.Helper()
	if len(hosts) == 0 {
		hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	certFile, keyFile := ca.Issue(tlsfiles.Subject{Name: name, Unit: tlsfiles.DefaultNodeUnit, Hosts: hosts})
	return tlsfiles.Server{CertFile: certFile, KeyFile: keyFile, CAFile: ca.File}
}

// Client returns the files of a client whose common name is name. With no name it has no certificate.
func (ca *CA) Client(name string) tlsfiles.Client {
	ca.t.Helper()
	client := tlsfiles.Client{CAFile: ca.File}
	if name != "" {
		client.CertFile, client.KeyFile = ca.Issue(tlsfiles.Subject{Name: name})
	}
	return client
}

// Dialer dials as Client(name).
func (ca *CA) Dialer(name string) *tlsfiles.Dialer {
	ca.t.Helper()
	dialer, err := ca.Client(name).Dialer()
	if err != nil {
		ca.t.Fatal(err)
	}
	return dialer
}
