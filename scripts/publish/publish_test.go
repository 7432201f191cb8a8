package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/streamrig/streamrig/results"
)

func TestPagesFollowFromTheSavedResults(t *testing.T) {
	const root = "../.."
	files, err := renderPages(root)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(root, name)); err != nil || string(got) != want {
			t.Errorf("%s is not what `go run ./scripts/publish -pages` writes (%v)", name, err)
		}
	}
}

func TestARatioIsTakenRoundByRound(t *testing.T) {
	ratios := series{10, 40, 9, unmeasured}.over(series{5, 10, 9, 1})
	if got := ratios.median(); got != 2 {
		t.Errorf("the median of %v is %v, want 2", ratios, got)
	}
	if got := ratios.span(); got != "1.00 to 4.00" {
		t.Errorf("the range is %q", got)
	}
}

func TestATargetIsJudgedAgainstTheBetterPeer(t *testing.T) {
	s := saved{"part": {Tools: readings{"ours": {6, 6, 6}, "Kafka": {2, 2, 9}, "Pulsar": {4, 4, 1}}}}
	var got []string
	for _, target := range []target{
		{ours: "part ours", to: "part PEERS", atMost: atLeast, bound: 1.5},
		{ours: "part ours", to: "part PEERS", atMost: atLeast, bound: 2},
		{ours: "part ours", to: "part PEERS", atMost: atMost, bound: 2},
		{ours: "part absent", to: "part PEERS", atMost: atMost, bound: 2},
	} {
		got = append(got, target.verdict(s, ""))
	}
	if want := []string{"1.50", "**1.50, missed**", "**3.00, missed**", "not measured"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABacklogCountsAgainstUs(t *testing.T) {
	for name, want := range map[string]number{"": 3, "apache-kafka": 4} {
		for _, rates := range [][2]float64{{3, 4}, {4, 3}} {
			run := results.Run{TargetName: name, Publish: &results.Flow{MessagesPerSec: rates[0]}, Consume: &results.Flow{MessagesPerSec: rates[1]}}
			if got := moved(messages)(&run); got != want {
				t.Errorf("%q sent and received %v, and is counted at %v, want %v", name, rates, got, want)
			}
		}
	}
}
