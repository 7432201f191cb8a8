package access

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/streamrig/streamrig/internal/token"
)

// SetPulsarAuth takes the authentication plugin and its parameters as Pulsar's tools
// do. Without a plugin the parameters tell which it is. Errors show neither.
func (a *Access) SetPulsarAuth(plugin, params string) error {
	name := strings.TrimPrefix(strings.ToLower(plugin[strings.LastIndexByte(plugin, '.')+1:]), "authentication")
	switch {
	case name == "disabled" || plugin == "" && params == "":
		return nil
	case name == "tls" || plugin == "" && strings.Contains(params, "tlsCertFile"):
		return a.setCertificate(params)
	case name != "token" && plugin != "":
		return errors.New("only authentication by token or by TLS certificate is supported")
	case strings.TrimSpace(params) == "":
		return errors.New("authentication by token needs file:PATH or token:TOKEN")
	}
	a.Token = token.Source(params)
	return nil
}

func (a *Access) setCertificate(params string) error {
	fields := map[string]string{}
	if json.Unmarshal([]byte(params), &fields) != nil {
		for field := range strings.SplitSeq(params, ",") {
			name, value, _ := strings.Cut(field, ":")
			fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	if a.Files.CertFile, a.Files.KeyFile = fields["tlsCertFile"], fields["tlsKeyFile"]; a.Files.CertFile == "" || a.Files.KeyFile == "" {
		return errors.New("authentication by certificate needs tlsCertFile:PATH,tlsKeyFile:PATH")
	}
	return nil
}
