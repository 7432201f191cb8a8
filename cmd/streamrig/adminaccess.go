package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/streamrig/streamrig/internal/access"
)

// accessFlags are pulsar-admin's flags for TLS and authentication.
type accessFlags struct {
	caFile, plugin, params string
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.caFile, "tls-trust-cert-path", "", "PEM `file` with the authorities that sign the broker (default: the system's)")
	flags.StringVar(&f.plugin, "auth-plugin", "", "`name` of the authentication: token or tls, or Pulsar's class for either (default: as --auth-params suggests)")
	flags.StringVar(&f.params, "auth-params", "", "`credentials`: file:PATH or token:TOKEN, or tlsCertFile:PATH,tlsKeyFile:PATH")
	flags.Bool("tls-enable-hostname-verification", true, "accepted for pulsar-admin's sake; host names are always verified")
}

func (f *accessFlags) access() (access.Access, error) {
	var a access.Access
	a.Files.CAFile = f.caFile
	if err := a.SetPulsarAuth(f.plugin, f.params); err != nil {
		return a, badInput(fmt.Errorf("--auth-plugin and --auth-params: %w", err))
	}
	if err := a.Check(); err != nil {
		return a, badInput(err)
	}
	return a, nil
}
