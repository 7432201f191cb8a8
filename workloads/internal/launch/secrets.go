package launch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamrig/streamrig/internal/access"
	"github.com/streamrig/streamrig/internal/tlsfiles"
	"github.com/streamrig/streamrig/internal/token"
	"github.com/streamrig/streamrig/workloads/internal/spec"
)

// benchRole is the superuser as which the benchmark reaches a local target.
const benchRole = "benchmark"

// secrets are a run's throw-away certificates and keys. Nodes are only ever told the names of their files.
type secrets struct {
	access access.Access
	// flags are for every node.
	flags []string
}

// newSecrets writes what the settings ask for into a new directory that only this user can read.
func newSecrets(dir string, security spec.Security) (s secrets, err error) {
	if security == (spec.Security{}) {
		return s, nil
	}
	if dir, err = filepath.Abs(dir); err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err == nil && security.TLS {
		err = s.addTLS(dir)
	}
	if err == nil && security.Tokens {
		err = s.addTokens(dir)
	}
	return s, err
}

func (s *secrets) addTLS(dir string) error {
	authority, err := tlsfiles.NewAuthority(dir)
	if err != nil {
		return err
	}
	certFile, keyFile, err := authority.Issue(tlsfiles.Subject{Name: "node", Unit: tlsfiles.DefaultNodeUnit, Hosts: []string{"127.0.0.1", "localhost"}})
	s.access.TLS, s.access.Files.CAFile = true, authority.File
	s.flags = append(s.flags, "--tls-cert", certFile, "--tls-key", keyFile, "--tls-ca", authority.File)
	return err
}

func (s *secrets) addTokens(dir string) error {
	secret, err := token.NewSecret("HS256")
	if err != nil {
		return err
	}
	key, err := token.SecretKey(secret)
	if err != nil {
		return err
	}
	text, err := key.Sign(token.Claims{Role: benchRole})
	keyFile, tokenFile := filepath.Join(dir, "token.key"), filepath.Join(dir, benchRole+".token")
	s.access.Token = token.Source("file:" + tokenFile)
	s.flags = append(s.flags, "--token-secret-key", keyFile, "--superuser", benchRole)
	return errors.Join(err, os.WriteFile(keyFile, secret, 0o600), os.WriteFile(tokenFile, []byte(text), 0o600))
}

// apply completes a node's command line. With TLS, each plain listener gives its address to the TLS one.
func (s secrets) apply(args []string) []string {
	args = slices.Concat(args, s.flags)
	for _, flag := range []string{"--pulsar-addr", "--kafka-addr", "--http-addr"} {
		if i := slices.Index(args, flag); i >= 0 && s.access.TLS {
			args[i] = strings.Replace(flag, "-addr", "-tls-addr", 1)
			args = append(args, flag, "off")
		}
	}
	return args
}

// Access is what a client needs to reach the nodes.
func (c *Cluster) Access() access.Access { return c.secrets.access }
