package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/streamrig/streamrig/core"
)

// offloadFlags are a broker's flags for tiered storage.
type offloadFlags struct {
	flags    *pflag.FlagSet
	offload  core.Offload
	bytes    sizeFlag
	age, lag time.Duration
}

func offloadStoreFlags(flags *pflag.FlagSet, o *core.Offload) {
	flags.StringVar(&o.Store, "offload-store", "", "`store` for offloaded ledgers: a directory, or s3://BUCKET[/PREFIX]")
	flags.StringVar(&o.S3Endpoint, "offload-s3-endpoint", "", "`URL` of the S3 server; there is no default")
	flags.StringVar(&o.S3Region, "offload-s3-region", "", "the bucket's `region`, such as us-east-1; there is no default")
	flags.StringVar(&o.S3CredentialsFile, "offload-s3-credentials", "", "`file` that sets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (default: the environment does)")
}

func (f *offloadFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	offloadStoreFlags(flags, &f.offload)
	flags.Var(&f.bytes, "offload-threshold", "size of a partition's newest ledgers, beyond which the closed ones are offloaded; 0 is all (default: no threshold)")
	flags.Lookup("offload-threshold").DefValue = ""
	flags.DurationVar(&f.age, "offload-age", 0, "age at which a closed ledger is offloaded (default: never)")
	flags.DurationVar(&f.lag, "offload-deletion-lag", 4*time.Hour, "how long the bookies keep a ledger that has been offloaded; negative is for good")
}

func (f *offloadFlags) config() core.Offload {
	o := f.offload
	if f.flags.Changed("offload-threshold") {
		o.ThresholdBytes = new(int64(f.bytes))
	}
	if f.flags.Changed("offload-age") {
		o.ThresholdAge = &f.age
	}
	if f.flags.Changed("offload-deletion-lag") {
		o.DeletionLag = &f.lag
	}
	return o
}
