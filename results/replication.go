package results

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"

	"github.com/streamrig/streamrig/results/internal/chart"
)

// Replication is how a standby cluster followed the primary. The run's consumers
// were on the standby, so its Consume and Check are about what arrived there.
type Replication struct {
	Link SimulatedLink `json:"simulatedLink"`
	// MaxLagEntries and MaxLagMillis are the highest after the warm-up.
	MaxLagEntries *int64   `json:"maxLagEntries,omitempty"`
	MaxLagMillis  *float64 `json:"maxLagMillis,omitempty"`
	// CatchUpMillis is the longest of the faults'. It is nil if the standby was not seen to catch up after one that ended.
	CatchUpMillis *float64 `json:"catchUpMillis,omitempty"`
	// DrainMillis is the time from the end of the measured window until there was no lag.
	DrainMillis *float64 `json:"drainMillis,omitempty"`
	// Lag goes on after the timeline's end, and has a gap wherever the primary did not answer.
	Lag []Lag `json:"lag,omitempty"`
}

// SimulatedLink is a network that the benchmark only imitated. Its delay and bandwidth hold in each direction.
type SimulatedLink struct {
	DelayMicros float64 `json:"delayMicros"`
	// BytesPerSec is zero for no limit.
	BytesPerSec int64 `json:"bytesPerSec,omitempty"`
	// CarriedBytes went to the standby in the whole run, and CarriedBytesPerSec in the measured window.
	CarriedBytes       int64    `json:"carriedBytes"`
	CarriedBytesPerSec *float64 `json:"carriedBytesPerSec,omitempty"`
}

// Lag is what the primary had stored and the standby had not confirmed.
type Lag struct {
	// Seconds is on the timeline's clock.
	Seconds float64 `json:"seconds"`
	Entries int64   `json:"entries"`
	// Millis is the age of the oldest entry.
	Millis float64 `json:"millis"`
}

func (l SimulatedLink) text() string {
	text := "link (" + short(2*l.DelayMicros/1000) + " ms round trip"
	if l.BytesPerSec > 0 {
		text += ", " + short(float64(l.BytesPerSec)/(1<<20)) + " MiB/s"
	}
	return text + ")"
}

func ofReplication(pick func(*Replication) float64) figure {
	return func(r *Run) float64 {
		if r.Replication == nil {
			return math.NaN()
		}
		return pick(r.Replication)
	}
}

var (
	linkRate      = ofReplication(func(r *Replication) float64 { return optional(r.Link.CarriedBytesPerSec) })
	maxLagEntries = ofReplication(func(r *Replication) float64 { return optional(r.MaxLagEntries) })
	maxLagMillis  = ofReplication(func(r *Replication) float64 { return optional(r.MaxLagMillis) })
	catchUpMillis = ofReplication(func(r *Replication) float64 { return optional(r.CatchUpMillis) })
	drainMillis   = ofReplication(func(r *Replication) float64 { return optional(r.DrainMillis) })
)

func (r *report) replication() {
	r.figures("Replication to the standby, over a simulated link", []column{
		medianOf("round\ntrip ms", ofReplication(func(r *Replication) float64 { return 2 * r.Link.DelayMicros }), inUnits(1000)),
		medianOf("link\nMiB/s", linkRate, inUnits(1<<20)),
		medianOf("max lag\nentries", maxLagEntries, short),
		medianOf("max lag\ns", maxLagMillis, inUnits(1000)),
		medianOf("caught up\nafter s", catchUpMillis, inUnits(1000)),
		medianOf("no lag s\nafter end", drainMillis, inUnits(1000)),
	}, nil)
}

func replicationFields() []field {
	return []field{
		numberField("replication.simulatedLink.carriedBytesPerSec", linkRate),
		numberField("replication.maxLagEntries", maxLagEntries),
		numberField("replication.maxLagMillis", maxLagMillis),
		numberField("replication.catchUpMillis", catchUpMillis),
		numberField("replication.drainMillis", drainMillis),
	}
}

func (r *Run) lag() []Lag { return cmp.Or(r.Replication, &Replication{}).Lag }

var lagReadings = []struct {
	unit  string
	value func(Lag) float64
}{
	{"ms", func(l Lag) float64 { return l.Millis }},
	{"entries", func(l Lag) float64 { return float64(l.Entries) }},
}

// lags draws a typical run of each group.
func (r *report) lags() {
	for _, g := range r.groups {
		samples := g.typical().lag()
		if len(samples) == 0 {
			continue
		}
		room := float64(max(10, r.width-stripNameWidth-stripRangeWidth))
		// Every column of half a second or more has a sample, unless the primary was down.
		each := max(1, math.Ceil(2*samples[len(samples)-1].Seconds/(room-1))) / 2
		column := func(l Lag) int { return int(max(0, min(room-1, l.Seconds/each))) }
		var lines strings.Builder
		for _, reading := range lagReadings {
			heights := slices.Repeat([]float64{math.NaN()}, int(room))
			for _, l := range samples {
				if c := column(l); !(heights[c] > reading.value(l)) {
					heights[c] = reading.value(l)
				}
			}
			fmt.Fprintf(&lines, "%-*s%s\n", stripNameWidth, "lag "+reading.unit, sparkline(heights[:column(samples[len(samples)-1])+1]))
		}
		r.drawing(fmt.Sprintf("Replication lag of %s: the highest in each %s s", g.label, short(each)), lines.String())
	}
}

func (d *drawer) lagCharts(g *group, run *Run) (charts []template.HTML) {
	samples := run.lag()
	if len(samples) == 0 {
		return nil
	}
	for _, reading := range lagReadings {
		line := chart.Series{Name: "not yet on the standby"}
		for _, l := range samples {
			line.Points = append(line.Points, chart.Point{X: l.Seconds, Y: reading.value(l)})
		}
		charts = append(charts, d.render(chart.Chart{
			Title: "Replication lag", Badge: badge(g), Short: true, Y: chart.Axis{Label: reading.unit},
			X:      chart.Axis{Label: "seconds", Scale: chart.Span, Reach: samples[len(samples)-1].Seconds},
			Series: []chart.Series{line}, Marks: run.faultMarks(), Bands: run.phaseBands(),
		})...)
	}
	return charts
}
