package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/streamrig/streamrig/core"
)

func bookieCommand() *cobra.Command {
	var (
		common serverFlags
		config core.BookieConfig
	)
	cmd := &cobra.Command{
		Use:   "bookie --data-dir DIR",
		Short: "Run a storage node that speaks BookKeeper's V2 protocol",
		Long: "Run a storage node that speaks BookKeeper's V2 protocol.\n" +
			"With --metadata it joins a cluster under its --name; without, it runs alone.\n" +
			"Once it is ready it prints its address, in the form that bench --target takes.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return common.serve(cmd, func(storage core.Storage) (io.Closer, string, error) {
				config.Storage = storage
				server, err := core.StartBookie(cmd.Context(), config)
				if err != nil {
					return nil, "", err
				}
				if config.TLS.CertFile != "" {
					return server, targetOf("bookie", "", server.Addr(), server, config.TLS), nil
				}
				return server, targetOf("bookie", server.Addr(), "", server, config.TLS), nil
			})
		},
	}
	common.register(cmd)
	registerAuth(cmd, &config.Auth)
	registerMembership(cmd, &config.Membership, "bookie-1")
	cmd.Flags().StringVar(&config.Addr, "addr", "127.0.0.1:3181", "`address` for BookKeeper clients; port 0 picks a free one")
	cmd.Flags().StringVar(&config.HTTPAddr, "http-addr", "127.0.0.1:0", "`address` for health, metrics and profiles")
	registerNodeTLS(cmd, &config.TLS, &config.HTTPTLSAddr)
	return cmd
}
