package main

import (
	"testing"

	"github.com/streamrig/streamrig/results"
)

func TestTheOutcomeOfASimulatedRunSaysSo(t *testing.T) {
	flow := &results.Flow{MessagesPerSec: 1000}
	for _, run := range []results.Run{
		{Publish: flow, Simulated: []results.SimulatedDisk{{Name: "slow"}}},
		{Publish: flow, Replication: &results.Replication{}},
	} {
		if got := outcome(&run); got != "1,000 msg/s (simulated)" {
			t.Errorf("got %q", got)
		}
	}
}
