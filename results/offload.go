package results

import (
	"fmt"
	"math"
)

// Offload is the move of a backlog from the bookies to an offload store.
type Offload struct {
	// Seconds lasted until every ledger had been written, read back and recorded.
	Seconds float64 `json:"seconds"`
	Ledgers int64   `json:"ledgers"`
	Bytes   int64   `json:"bytes"`
	// These are the bookies' own counts of the ledgers that they hold, summed. Cursors' ledgers stay.
	BookieLedgersBefore int64 `json:"bookieLedgersBefore"`
	BookieLedgersAfter  int64 `json:"bookieLedgersAfter"`
}

func ofOffload(pick func(*Offload) float64) figure {
	return ofPhase(PhaseFill, func(p *Phase) float64 {
		if p.Offload == nil {
			return math.NaN()
		}
		return pick(p.Offload)
	})
}

var offloadShare = ofPhase(PhaseDrain, func(p *Phase) float64 { return optional(p.OffloadShare) })

var offloadColumns = []column{
	medianOf("offloaded\nMiB", ofOffload(func(o *Offload) float64 { return float64(o.Bytes) }), inUnits(1<<20)),
	medianOf("in s", ofOffload(func(o *Offload) float64 { return o.Seconds }), short),
	medianOf("ledgers", ofOffload(func(o *Offload) float64 { return float64(o.Ledgers) }), count),
	medianOf("on bookies\nbefore", ofOffload(func(o *Offload) float64 { return float64(o.BookieLedgersBefore) }), count),
	medianOf("after, with\ncursors", ofOffload(func(o *Offload) float64 { return float64(o.BookieLedgersAfter) }), count),
	medianOf("read back\nMiB", ofPhase(PhaseDrain, func(p *Phase) float64 { return optional(p.OffloadReadBytes) }), inUnits(1<<20)),
	medianOf("of what was\noffloaded", offloadShare, percent),
}

// withOffloadReads completes a backlog's finding, for a drain that came from an offload store.
func withOffloadReads(f finding, share, mostly float64) finding {
	if f.Text += fmt.Sprintf(" The backlog had left the bookies, and %s of it was read back from the offload store.", percent(share)); share < mostly {
		f.Tone = caution
	}
	return f
}
