package profiling

// stage is a kind of work, and the prefixes of the functions that do it.
type stage struct {
	name     string
	prefixes []string
}

// stageTiers are tried in turn, each on the whole stack from the innermost
// function out. So a checksum in the journal is "checksum", and a write to disk
// belongs to whoever asked for it.
var stageTiers = [][]stage{
	{
		{"GC", []string{"runtime.gc", "runtime.mallocgc", "runtime.bgsweep", "runtime.bgscavenge", "runtime.wbBufFlush", "runtime.GC", "runtime._GC"}},
		{"checksum", []string{"hash/crc32.", "internal/crc32c."}},
		{"network", []string{
			"net.", "crypto/tls.", "runtime.netpoll", "internal/netio.", "protocol/", "internal/bookieclient.",
			"core/internal/pulsarserver.", "core/internal/kafkaserver.", "core/internal/bookieserver.",
		}},
		{"journal", []string{"journal."}},
		{"storage", []string{"core/internal/seglog.", "core/internal/entrylog.", "core/internal/bookie.", "core/internal/ledgerlog.", "core/internal/offload"}},
		{"replication", []string{"internal/ledger.", "core/internal/replica", "core/internal/repair.", "core/internal/georep"}},
		{"metadata", []string{"go.etcd.io/", "core/internal/meta", "core/internal/roster.", "core/internal/ownership."}},
		{"dispatch", []string{
			"core/internal/topic.", "core/internal/subscription.", "core/internal/broker.", "core/internal/dedup.",
			"core/internal/kafkatopic.", "core/internal/group.",
			"cache.", "github.com/dgraph-io/ristretto",
		}},
		{"client", []string{"workloads/internal/driver", "github.com/apache/pulsar-client-go", "github.com/twmb/franz-go"}},
		{"load", []string{"workloads/"}},
	},
	{
		// The goroutines that complete I/O serve the journal and the store alike.
		{"storage", []string{"io/"}},
		{"scheduler", []string{"runtime.schedule", "runtime.mcall", "runtime.sysmon", "runtime.mstart", "runtime.morestack"}},
	},
}

func stageOf(stack []string) string {
	for _, tier := range stageTiers {
		for _, name := range stack {
			for _, s := range tier {
				if hasPrefix(name, s.prefixes) {
					return s.name
				}
			}
		}
	}
	return "other"
}
