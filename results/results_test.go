package results

import (
	"bytes"
	"encoding/json"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func sampleRun(target, layout string, rate float64) Run {
	flow := &Flow{MessagesPerSec: rate, BytesPerSec: rate * 1024, LatencyMicros: &Latency{P50: 150, P90: 900, P99: 2500, P999: 12_000, Max: 130_000}}
	run := Run{
		Workload: "w", Target: target, Settings: map[string]json.RawMessage{"messageSize": []byte("1024")},
		MeasuredSeconds: 1, Publish: flow, Consume: flow, Check: &Check{Sent: 10, Acked: 10, Received: 10},
		Cost:       Cost{ServerCPUSeconds: new(2.0)},
		Durability: &Durability{Copies: 1, Acks: 1, Fsync: true, CopiesConfirmed: true, AcksConfirmed: true},
	}
	if layout != "" {
		run.Settings["layout"] = []byte(`"` + layout + `"`)
	}
	return run
}

func tables(t *testing.T, runs []Run, patterns ...string) string {
	t.Helper()
	var out strings.Builder
	if err := WriteTables(&out, runs, TableOptions{Width: 80}); err != nil {
		t.Fatal(err)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out.String()) {
			t.Errorf("no %s in\n%s", pattern, &out)
		}
	}
	return out.String()
}

func TestMediansLabelsAndRatios(t *testing.T) {
	var runs []Run
	for _, rate := range []float64{1 << 21, 1 << 19, 1 << 20} {
		runs = append(runs, sampleRun("local", "segment", rate), sampleRun("local", "ledger", rate/2), sampleRun("kafka://h:1?pid=5", "", rate/4))
	}
	runs[1].Warnings = []string{"mind this"}
	out := tables(t, runs,
		`^local segment +1,048,576 +150% +1,024 +0.150 +0.900 +2.50 +12.0 +130$`,
		`^local ledger \[1\] +524,288`, `^\[1\] Warning: mind this`,
		`^kafka://h:1 +2.00 +8.00$`, `^local segment / kafka://h:1 +~4.00x`, `fsync only claimed`)
	t.Log("\n" + out)
	for line := range strings.Lines(out) {
		if utf8.RuneCountInString(line) > 81 || strings.Contains(line, "UNLIKE") || strings.Contains(line, "syncs") {
			t.Errorf("line %q", line)
		}
	}
}

func TestFaultsAreNotHiddenByMedians(t *testing.T) {
	runs := []Run{sampleRun("a", "", 100), sampleRun("a", "", 900), sampleRun("b", "", 50), {Workload: "w", Target: "c", Error: "it broke"}}
	runs[1].Check.Lost, runs[1].Check.Corrupt = 3, 2
	runs[2].Durability.Fsync = false
	tables(t, runs, `^a +100 `, `^a +20 +20 +3 +FAILED`, `2 corrupt`, `^!! UNLIKE DURABILITY`, `^a / b +2.00x.*UNLIKE$`, `^c FAILED +-`, `^Error of c: it broke`)
}

func TestControlCharactersAreNeutralised(t *testing.T) {
	const hostile = "x\x1b[2J\r\u009b\u202ey"
	run := sampleRun(hostile, "", 1)
	run.Workload, run.Error, run.Warnings, run.Server = hostile, hostile, []string{hostile}, &Server{IO: hostile}
	if out := tables(t, []Run{run}); strings.ContainsAny(out, "\x1b\r\u009b\u202e") {
		t.Errorf("%q", out)
	}
}

func TestSaveAndLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "r.json")
	doc := &Document{FormatVersion: FormatVersion, Runs: []Run{sampleRun("local", "ledger", 5)}}
	if err := doc.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	var before, after strings.Builder
	_, _ = doc.WriteJSON(&before), loaded.WriteJSON(&after)
	if text := after.String(); text != before.String() || !strings.Contains(text, `"warnings": []`) || strings.Contains(text, "syncs") {
		t.Error(text)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", `{"formatVersion": 1, "ru`: "cut short", `{"workload": "x"}`: "no formatVersion", "[]": "not a streamrig result",
		`{"formatVersion": 2, "runs": 5}`: "reads up to 1", `{"formatVersion": 1} {}`: "more follows",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	seed, _ := json.Marshal(Document{FormatVersion: 1, Runs: []Run{sampleRun("a", "x", 1), sampleRun("b", "", 0), runWithFaults("y", 4), {}}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if doc, err := Read(bytes.NewReader(data)); err == nil {
			if err := WriteTables(io.Discard, doc.Runs, TableOptions{}); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAKeyOfOneLayoutLabelsRowsThatAnotherLayoutSeparates(t *testing.T) {
	runs := []Run{sampleRun("local", "ledger", 4), sampleRun("local", "segment", 1), sampleRun("local", "ledger", 5)}
	runs[0].Settings["bookies"], runs[2].Settings["bookies"] = []byte("4"), []byte("5")
	tables(t, runs, `^bookies=4 ledger +4 `, `^segment +1 `, `^bookies=5 ledger +5 `)
}
