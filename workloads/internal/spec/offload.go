package spec

import "os"

// Values of Settings.ReadFrom.
const (
	FromBookies   = "bookies"
	FromDirectory = "directory"
	FromS3        = "s3"
)

// The variables that say where `readFrom: s3` keeps ledgers. They are no keys, so that a workload file can be shared.
const (
	S3StoreVariable    = "STREAMRIG_S3_STORE"
	S3EndpointVariable = "STREAMRIG_S3_ENDPOINT"
	S3RegionVariable   = "STREAMRIG_S3_REGION"
)

var readFromKey = field("readFrom", oneOf(FromBookies, FromDirectory, FromS3), func(s *Settings) *string { return &s.ReadFrom }).ofLedgers()

// Offloads reports whether the backlog is moved to an offload store before it is drained.
func (s *Settings) Offloads() bool {
	return s.HasBacklog() && (s.ReadFrom == FromDirectory || s.ReadFrom == FromS3)
}

func (r *resolver) checkOffload(s *Settings) error {
	if !s.Offloads() {
		return nil
	}
	if s.Layout != Ledger {
		return r.blame("readFrom", "%s needs `layout: ledger`; the segment layout has no tiered storage", s.ReadFrom)
	}
	for _, name := range []string{S3StoreVariable, S3EndpointVariable, S3RegionVariable, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		if s.ReadFrom == FromS3 && os.Getenv(name) == "" {
			return r.blame("readFrom", "s3 needs %s in the environment; scripts/with-s3 starts a server and sets all that is needed", name)
		}
	}
	return nil
}
