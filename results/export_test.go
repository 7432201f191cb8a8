package results

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// histogramOf holds each of 1 to 100 times a unit.
func histogramOf(unit time.Duration, digits int) string {
	h := hdrhistogram.New(1, int64(time.Hour), digits)
	for i := range int64(100) {
		_ = h.RecordValue((i + 1) * int64(unit))
	}
	text, _ := h.Encode(hdrhistogram.V2CompressedEncodingCookieBase)
	return string(text)
}

// timedRun has 2 s of warm-up, then 10 s at 100 a second, then 5 s at 200 with twice the latency.
func timedRun() Run {
	run := sampleRun("local", "", 100)
	run.MeasuredSeconds, run.Publish.Histogram = 15, histogramOf(time.Millisecond, 3)
	histograms := []string{histogramOf(time.Second, 2), histogramOf(time.Millisecond, 2), histogramOf(2*time.Millisecond, 2)}
	for i := range 17 {
		part := (i + 8) / 10
		latency := &Latency{P99: 1000, Histogram: histograms[part]}
		run.Timeline = append(run.Timeline, Sample{
			Seconds: float64(i+1) + 0.001, Warmup: part == 0, PublishPerSec: 100 * float64(part), FailedPerSec: float64(part / 2), Backlog: int64(i),
			PublishLatencyMicros: latency, ConsumeLatencyMicros: latency,
		})
	}
	return run
}

// fullRun has every part of a run, and text wherever a user or a server can put any.
func fullRun(text string) Run {
	run := timedRun()
	quoted, _ := json.Marshal(text)
	run.Workload, run.Target, run.Settings[text], run.Warnings, run.Server = text, text, quoted, []string{text}, &Server{IO: text, Layout: text}
	run.PartitionMessages, run.Skew = []int64{90, 5, 5}, new(2.7)
	run.Faults = []Fault{{Do: text, Node: text, Seconds: 3, BackSeconds: new(5.0)}}
	run.Simulated = []SimulatedDisk{{Name: text, BytesPerSec: 100 << 20}}
	run.Limit = &Limit{Kind: "disk", Name: text, Summary: text}
	run.Hosts = []HostLoad{{Name: text, Disks: []DiskLoad{{Name: text, Simulated: true, Utilization: 1}}, Links: []LinkLoad{{Name: text, SentBytesPerSec: 5}}}}
	run.Timeline[0].Hosts, run.Timeline[1].Warmup, run.Timeline[1].Phase = run.Hosts, false, text+"."
	run.Capacity = &Capacity{GoalMicros: 5000, MessagesPerSec: 100, BytesPerSec: 1 << 20, Curve: []CapacityStep{{OfferedPerSec: 5, Publish: run.Publish, Missed: text}}}
	run.Phases = []Phase{{Name: PhaseFill, BacklogBytes: 1 << 30}, {Name: PhaseDrain, Seconds: 4, Publish: run.Publish, Consume: run.Consume, ColdShare: new(0.1)}}
	run.Profiles = []Profile{{Process: text, Kind: "cpu", Total: 4e9, Functions: []Share{{text, 1e9}}, Stages: []Share{{text, 3e9}, {"GC", 1e9}}}}
	return run
}

func fullDocument(text string) *Document {
	doc := documentOf(fullRun(text), fullRun(text), fullRun(text))
	doc.Version, doc.Host, doc.Runs[1].Error, doc.Runs[2].TargetName = text, Host{Name: text, CPU: text, CPUs: 1}, text, text+"2"
	return doc
}

var writers = map[string]func(io.Writer, ...*Document) error{
	"html": WriteHTML, "markdown": WriteMarkdown, "csv": WriteCSV, "omb": WriteOMB, "hdr": WriteHistogramLog,
	"table": func(w io.Writer, docs ...*Document) error { return WriteTables(w, allRuns(docs), TableOptions{}) },
	"comparison": func(w io.Writer, docs ...*Document) error {
		c, err := Compare(docs[0], docs[len(docs)-1])
		if err != nil {
			return nil //nolint:nilerr // Rows need not pair.
		}
		return errors.Join(c.WriteMarkdown(w), c.WriteJSON(io.Discard))
	},
}

func written(t *testing.T, format string, docs ...*Document) string {
	t.Helper()
	var out strings.Builder
	if err := writers[format](&out, docs...); err != nil {
		t.Fatal(format, err)
	}
	return out.String()
}

func TestSimulatedIsSaidInEveryFormat(t *testing.T) {
	simulated := timedRun()
	simulated.Simulated = []SimulatedDisk{{Name: "slow", BytesPerSec: 1 << 20}}
	for format := range writers {
		if out := written(t, format, documentOf(simulated)); !strings.Contains(out, "local (simulated)") {
			t.Errorf("%s:\n%s", format, out)
		}
		if out := written(t, format, documentOf(timedRun())); strings.Contains(out, "(simulated)") || strings.Contains(out, "SIMULATED") {
			t.Errorf("%s of a real run:\n%s", format, out)
		}
	}
	if page := written(t, "html", documentOf(simulated)); strings.Count(page, "<svg") != strings.Count(page, ">SIMULATED</text>") {
		t.Error("a chart is not marked")
	}
	tables(t, []Run{simulated, timedRun()}, `^local \(simulated\) +100 `, `^local +100 `, `^!! SIMULATED`)
}

func TestTextStaysTextInHTML(t *testing.T) {
	page := written(t, "html", fullDocument("\"'><script>x</script></svg></title>\x1b\u202e"))
	if found := regexp.MustCompile(`<script|"'>|ZgotmplZ|NaN|\x1b|\x{202e}|src=|https?:|url\(`).FindString(page); found != "" {
		t.Errorf("the page holds %q", found)
	}
	for _, want := range []string{"<h1>&#34;&#39;&gt;&lt;script&gt;x", ">Capacity curve<", ">Partition skew<", ">Publish latency<", ">Utilisation<", ">CPU by stage <", `<text class="mark"`} {
		if !strings.Contains(page, want) {
			t.Errorf("no %s", want)
		}
	}
	if strings.Index(page, "Findings") > strings.Index(page, "<svg") {
		t.Error("the findings do not lead")
	}
}

func TestTextStaysTextInMarkdown(t *testing.T) {
	for text, want := range map[string]string{
		"<script>&lt;": "&lt;script&gt;&amp;lt;", "a|b\nc": `a\|b c`, "![x](http://y)": `!\[x\](http\://y)`, "www.y @z": `www\.y \@z`,
		"*a* _b_ `c` ~d~ $e$ \\": "\\*a\\* \\_b\\_ \\`c\\` \\~d\\~ \\$e\\$ \\\\", "KEY_ROUND_ROBIN 1.5": "KEY_ROUND_ROBIN 1.5",
		"# a": `\# a`, "- a": `\- a`, "1. a": `1\. a`, "1.5 a": "1.5 a", "2020-01": "2020-01", "    a": "a",
	} {
		if got := escapeMarkdown(text); got != want {
			t.Errorf("%q: %s, want %s", text, got, want)
		}
	}
	for _, format := range []string{"markdown", "comparison"} {
		if out := written(t, format, fullDocument("<b>[x](y)|\n# z")); strings.Contains(out, "<b>") || strings.Contains(out, "[x]") || strings.Contains(out, ")|") || strings.Contains(out, "\n# z") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
}

func TestCSV(t *testing.T) {
	for _, text := range []string{"=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " =1", "＝1", `a;=1`, `a;"=1`, "a,\"b\"\n=1"} {
		lines, err := csv.NewReader(strings.NewReader(written(t, "csv", fullDocument(text)))).ReadAll()
		if err != nil || len(lines) != 4 {
			t.Fatal(len(lines), err)
		}
		for _, cell := range slices.Concat(lines...) {
			if regexp.MustCompile(`(^|[;\r\n])["\s]*[-=+@＝]`).MatchString(cell) {
				t.Errorf("a formula: %q", cell)
			}
		}
	}
	run := timedRun()
	run.Settings["cacheSize"] = []byte("-1")
	lines, _ := csv.NewReader(strings.NewReader(written(t, "csv", documentOf(run)))).ReadAll()
	if names := slices.Compact(slices.Sorted(slices.Values(lines[0]))); len(names) != len(lines[0]) {
		t.Errorf("a column is there twice: %q", lines[0])
	}
	for name, want := range map[string]string{
		"publish.bytesPerSec": "102400", "publish.p99Micros": "2500", "check.lost": "0", "cost.syncs": "", "simulated": "false", "settings.cacheSize": "-1",
	} {
		if got := lines[1][slices.Index(lines[0], name)]; got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestOMB(t *testing.T) {
	var got struct {
		Driver                                                      string
		MessageSize                                                 int
		Backlog                                                     []int64
		PublishRate, PublishErrorRate, PublishLatency75pct          []float64
		AggregatedPublishLatencyAvg, AggregatedEndToEndLatency99pct float64
		AggregatedPublishLatencyQuantiles                           map[string]float64
	}
	if err := json.Unmarshal([]byte(written(t, "omb", documentOf(timedRun(), Run{Error: "never started"}))), &got); err != nil {
		t.Fatal(err)
	}
	figures := slices.Concat(got.PublishRate, got.PublishErrorRate, got.PublishLatency75pct,
		[]float64{got.AggregatedPublishLatencyAvg, got.AggregatedEndToEndLatency99pct, got.AggregatedPublishLatencyQuantiles["90"]})
	near := func(a, b float64) bool { return math.Abs(a-b) <= b/100 }
	if got.Driver != "local" || got.MessageSize != 1024 || !slices.Equal(got.Backlog, []int64{11, 16}) ||
		!slices.EqualFunc(figures, []float64{100, 200, 0, 1, 75, 150, 50.5, 99, 90}, near) {
		t.Errorf("%+v", got)
	}
	var list []json.RawMessage
	if err := json.Unmarshal([]byte(written(t, "omb", documentOf(timedRun()), documentOf(timedRun()))), &list); err != nil || len(list) != 2 {
		t.Error(len(list), err)
	}
	if files, err := OMBFiles(documentOf(fullRun("../a"))); err != nil || files[0].Name != "run1-simulated-a-a-a-simulated.json" {
		t.Error(files[0].Name, err)
	}
}

func TestHistogramLogs(t *testing.T) {
	counts := map[string]int64{}
	reader := hdrhistogram.NewHistogramLogReader(strings.NewReader(written(t, "hdr", documentOf(timedRun()))))
	for {
		h, err := reader.NextIntervalHistogram()
		if err != nil {
			t.Fatal(err)
		}
		if h == nil {
			break
		}
		counts[h.Tag()] += h.TotalCount()
	}
	if len(counts) != 4 || counts["run1-publish"] != 1500 || counts["run1-end-to-end-total"] != 100 {
		t.Error(counts)
	}
	files, err := HistogramLogs(documentOf(timedRun()))
	if err != nil || files[0].Name != "run1-publish.hlog" || !bytes.Contains(files[0].Data, []byte("\n2.001,1.000,100.")) {
		t.Errorf("%v: %s\n%s", err, files[0].Name, files[0].Data)
	}
}

func TestDamagedHistogramsAreRefused(t *testing.T) {
	whole := histogramOf(time.Millisecond, 3)
	for _, text := range []string{"junk", whole[:40], whole[:8] + "\n" + whole[8:], histogramOf(time.Millisecond, 4)} {
		run := timedRun()
		run.Publish.Histogram = text
		for _, format := range []string{"html", "omb", "hdr"} {
			var out strings.Builder
			if err := writers[format](&out, documentOf(run)); !errors.Is(err, ErrDamaged) || out.Len() > 0 {
				t.Errorf("%s of %.20q: %v", format, text, err)
			}
		}
	}
}

func FuzzEveryFormat(f *testing.F) {
	small := fullRun("x")
	small.Timeline = small.Timeline[:4]
	for _, doc := range []*Document{documentOf(small, sampleRun("a", "", 0), sampleRun("b", "", 1e308)), documentOf(), documentOf(Run{})} {
		seed, _ := json.Marshal(doc)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for format, write := range writers {
			if err := write(io.Discard, doc); err != nil && !errors.Is(err, ErrDamaged) {
				t.Error(format, err)
			}
		}
	})
}
