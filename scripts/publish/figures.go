package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/streamrig/streamrig/results"
)

// number prints with three significant digits, or as a dash if it was not measured.
type number float64

var unmeasured = number(math.NaN())

func (n number) known() bool { return !math.IsNaN(float64(n)) && !math.IsInf(float64(n), 0) }

func (n number) String() string {
	switch v := float64(n); {
	case !n.known():
		return "–"
	case v >= 99.95 || v == 0:
		return humanize.Comma(int64(math.Round(v)))
	case v >= 9.995:
		return fmt.Sprintf("%.1f", v)
	default:
		return fmt.Sprintf("%.2f", v)
	}
}

// series has one number for each round.
type series []number

func (s series) sorted() series {
	return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(s), func(n number) bool { return !n.known() })))
}

func (s series) median() number {
	if s = s.sorted(); len(s) == 0 {
		return unmeasured
	}
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

// span is the lowest and the highest.
func (s series) span() string {
	if s = s.sorted(); len(s) == 0 {
		return unmeasured.String()
	}
	return fmt.Sprint(s[0], " to ", s[len(s)-1])
}

// over divides round by round, so that what the machine did to a whole round cancels.
func (s series) over(other series) (ratios series) {
	for i := range min(len(s), len(other)) {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}

// figure is something that a run may have measured.
type figure struct {
	heading string
	of      func(*results.Run) number
}

func optional[T int64 | float64](p *T) number {
	if p == nil {
		return unmeasured
	}
	return number(*p)
}

type flowOf func(*results.Run) *results.Flow

func published(r *results.Run) *results.Flow { return r.Publish }
func consumed(r *results.Run) *results.Flow  { return r.Consume }

func drain(r *results.Run) *results.Phase {
	return cmp.Or(r.Phase(results.PhaseDrain), &results.Phase{})
}

func replication(r *results.Run) *results.Replication {
	return cmp.Or(r.Replication, &results.Replication{})
}

func (side flowOf) read(get func(*results.Flow) float64) func(*results.Run) number {
	return func(r *results.Run) number {
		if flow := side(r); flow != nil {
			return number(get(flow))
		}
		return unmeasured
	}
}

func messages(f *results.Flow) float64  { return f.MessagesPerSec }
func bytesOf(f *results.Flow) float64   { return f.BytesPerSec }
func mebibytes(f *results.Flow) float64 { return f.BytesPerSec / (1 << 20) }

func latency(f *results.Flow) results.Latency {
	nan := math.NaN()
	return *cmp.Or(f.LatencyMicros, &results.Latency{P50: nan, P90: nan, P99: nan})
}

func p50Micros(f *results.Flow) float64 { return latency(f).P50 }
func p50(f *results.Flow) float64       { return latency(f).P50 / 1000 }
func p90(f *results.Flow) float64       { return latency(f).P90 / 1000 }
func p99(f *results.Flow) float64       { return latency(f).P99 / 1000 }

// perWindow divides a cost of the measured window by what was published in it.
func perWindow(r *results.Run, cost number, unit func(*results.Flow) float64) number {
	return cost / flowOf(published).read(unit)(r) / number(r.MeasuredSeconds)
}

// moved is the rate by which we are set beside the peers. Where a backlog grew or shrank in the window,
// the doubt goes against us: a peer gets the higher of what was sent and received, and we the lower.
func moved(unit func(*results.Flow) float64) func(*results.Run) number {
	return func(r *results.Run) number {
		sent, received := flowOf(published).read(unit)(r), flowOf(consumed).read(unit)(r)
		if strings.HasPrefix(r.TargetName, "apache-") {
			return max(sent, received)
		}
		return min(sent, received)
	}
}

func stallAfter(fault int) func(*results.Run) number {
	return func(r *results.Run) number {
		if fault >= len(r.Faults) {
			return unmeasured
		}
		return optional(r.Faults[fault].LongestStallMillis)
	}
}

var figures = map[string]figure{
	"rate":        {"msg/s", flowOf(published).read(messages)},
	"movedBytes":  {"Sent or received, bytes/s", moved(bytesOf)},
	"mib":         {"MiB/s", flowOf(published).read(mebibytes)},
	"received":    {"Received, msg/s", flowOf(consumed).read(messages)},
	"moved":       {"Sent or received, msg/s", moved(messages)},
	"ackMicros":   {"Publish p50, µs", flowOf(published).read(p50Micros)},
	"ackP99":      {"Publish p99, ms", flowOf(published).read(p99)},
	"p50":         {"End-to-end p50, ms", flowOf(consumed).read(p50)},
	"p90":         {"End-to-end p90, ms", flowOf(consumed).read(p90)},
	"p99":         {"End-to-end p99, ms", flowOf(consumed).read(p99)},
	"drain":       {"Drain, MiB/s", flowOf(func(r *results.Run) *results.Flow { return drain(r).Consume }).read(mebibytes)},
	"drainAckP99": {"Publish p99 meanwhile, ms", flowOf(func(r *results.Run) *results.Flow { return drain(r).Publish }).read(p99)},
	"cold":        {"Read from the device, %", func(r *results.Run) number { return 100 * optional(drain(r).ColdShare) }},
	"cpu": {"Server CPU, s per GiB", func(r *results.Run) number {
		return perWindow(r, optional(r.Cost.ServerCPUSeconds)*(1<<30), bytesOf)
	}},
	"movedCPU": {"Server CPU, s per GiB", func(r *results.Run) number {
		return optional(r.Cost.ServerCPUSeconds) * (1 << 30) / moved(bytesOf)(r) / number(r.MeasuredSeconds)
	}},
	"generator": {"Generator CPU, µs a message", func(r *results.Run) number {
		return perWindow(r, optional(r.Cost.GeneratorCPUSeconds)*1e6, messages)
	}},
	"memory":  {"Memory, MiB", func(r *results.Run) number { return optional(r.Cost.ServerPeakRSSBytes) / (1 << 20) }},
	"written": {"Disk ÷ payload", func(r *results.Run) number { return optional(r.Cost.WriteAmplification) }},
	"syncs":   {"Syncs a second", func(r *results.Run) number { return optional(r.Cost.Syncs) / number(r.MeasuredSeconds) }},
	"hits":    {"Cache hits, %", func(r *results.Run) number { return 100 * optional(r.Cost.CacheHitRate) }},
	"skew":    {"Busiest ÷ mean", func(r *results.Run) number { return optional(r.Skew) }},
	"batch": {"Messages a batch", func(r *results.Run) number {
		return number(cmp.Or(r.Batches, &results.Batches{MeanMessages: math.NaN()}).MeanMessages)
	}},
	"capacity": {"Capacity, msg/s", func(r *results.Run) number {
		return number(cmp.Or(r.Capacity, &results.Capacity{MessagesPerSec: math.NaN()}).MessagesPerSec)
	}},
	"lag":      {"Greatest lag, ms", func(r *results.Run) number { return optional(replication(r).MaxLagMillis) }},
	"caughtUp": {"Caught up after, ms", func(r *results.Run) number { return optional(replication(r).CatchUpMillis) }},
	"killed":   {"Owner killed, ms", stallAfter(0)},
	"stopped":  {"Owner stopped cleanly, ms", stallAfter(1)},
	"copyLost": {"A copy's node killed, ms", stallAfter(2)},
}

var serverNames = map[string]string{
	"segment": "Segments", "ledger": "Ledgers", "apache-kafka": "Kafka", "apache-kafka-unsynced": "Kafka-unsynced",
	"apache-pulsar": "Pulsar", "apache-bookkeeper": "BookKeeper",
}

// setting reads a workload key of a run, or for "server", what it ran on.
func setting(r *results.Run, key string) string {
	if key == "server" {
		name := cmp.Or(r.TargetName, setting(r, "layout"))
		return cmp.Or(serverNames[name], name)
	}
	var text string
	if json.Unmarshal(r.Settings[key], &text) != nil {
		text = string(r.Settings[key])
	}
	return text
}

// matches takes conditions of the form KEY=VALUE. A bare word is a server.
func matches(r *results.Run, conditions []string) bool {
	return !slices.ContainsFunc(conditions, func(condition string) bool {
		key, value, ok := strings.Cut(condition, "=")
		if !ok {
			key, value = "server", condition
		}
		return setting(r, key) != value
	})
}
