package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestGeoDeliversEverythingOnTheStandby(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings []string
		faults   int
	}{
		"a silent outage that outlasts the traffic": {[]string{"layout=ledger", "linkOutage=1s", "linkOutageAt=50%"}, 1},
		"TLS, tokens, a reset and both sides killed": {[]string{
			"layout=segment", "tls=true", "tokens=true", "linkOutageKind=reset",
			"faults=[{at: 10%, do: kill, node: standby, for: 100ms}, {at: 60%, do: kill, node: primary, for: 100ms}]",
		}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args, out := benchArgs(t, "geo", "--duration", "1s", "--json")
			for _, setting := range c.settings {
				args = append(args, "--set", setting)
			}
			status, stdout, stderr := runCommand(t.Context(), args...)
			run := readResult(t, stdout, stderr, 1).Runs[0]
			if check := run.Check; status != statusDone || check.Acked == 0 || check.Received != check.Acked || !check.Deduplication || len(run.Faults) != c.faults {
				t.Fatalf("status %d, check %+v, faults %+v\n%s", status, check, run.Faults, stderr)
			}
			r := run.Replication
			if r.Lag[len(r.Lag)-1].Entries != 0 || r.CatchUpMillis == nil || r.DrainMillis == nil || r.Link.CarriedBytes < run.Check.Acked<<10 {
				t.Errorf("replication %+v, warnings %q", r, run.Warnings)
			}
			if p50 := run.Consume.LatencyMicros.P50; p50 < r.Link.DelayMicros {
				t.Errorf("messages took %v µs over a link of %v µs", p50, r.Link.DelayMicros)
			}
			files, _ := filepath.Glob(filepath.Join(out, "*.json"))
			for format, wanted := range map[string][]string{
				"table": {"SIMULATED", "link (100 ms round trip", "caught up", "lag entries"}, "html": {"Replication lag", "cut link"}, "csv": {"replication.catchUpMillis"},
			} {
				_, page, stderr := runCommand(t.Context(), "report", files[0], "--format", format)
				for _, want := range wanted {
					if !strings.Contains(strings.Join(strings.Fields(page), " "), want) {
						t.Errorf("the %s report lacks %q: %s", format, want, stderr)
					}
				}
			}
		})
	}
}
