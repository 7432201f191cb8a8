package results

import (
	"fmt"
	"slices"
	"strings"
)

const simulatedMark = "(simulated)"

func (r *Run) simulated() bool { return len(r.Simulated) > 0 || r.Replication != nil }

// simulatedKinds is "disks", "links" or both.
func simulatedKinds(runs ...*Run) string {
	var kinds []string
	if slices.ContainsFunc(runs, func(r *Run) bool { return len(r.Simulated) > 0 }) {
		kinds = append(kinds, "disks")
	}
	if slices.ContainsFunc(runs, func(r *Run) bool { return r.Replication != nil }) {
		kinds = append(kinds, "links")
	}
	return strings.Join(kinds, " and ")
}

func simulatedText(r *Run) string {
	devices := distinct(r.Simulated, func(d SimulatedDisk) string {
		var parts []string
		if d.BytesPerSec > 0 {
			parts = append(parts, short(float64(d.BytesPerSec)/(1<<20))+" MiB/s")
		}
		if d.SyncLatencyMicros > 0 {
			parts = append(parts, short(d.SyncLatencyMicros/1000)+" ms a sync")
		}
		return fmt.Sprintf("%s (%s)", d.Name, strings.Join(parts, ", "))
	})
	if r.Replication != nil {
		devices = append(devices, r.Replication.Link.text())
	}
	return strings.Join(devices, ", ")
}
