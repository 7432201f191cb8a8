// Package stockpulsar gives an Access to Apache's Go client.
package stockpulsar

import (
	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/streamrig/streamrig/internal/access"
)

// Apply sets the options for TLS, with the host name verified, and for authentication.
func Apply(a access.Access, options *pulsar.ClientOptions) {
	options.TLSTrustCertsFilePath, options.TLSValidateHostname = a.Files.CAFile, true
	options.TLSCertificateFile, options.TLSKeyFilePath = a.Files.CertFile, a.Files.KeyFile
	switch {
	case a.Token != "":
		options.Authentication = pulsar.NewAuthenticationTokenFromSupplier(a.Token.Token)
	case a.TLS && a.Files.CertFile != "":
		options.Authentication = pulsar.NewAuthenticationTLS(a.Files.CertFile, a.Files.KeyFile)
	}
}
