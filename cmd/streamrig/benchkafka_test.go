package main

import "testing"

func TestKafkaClientsLoseNothingToAKilledLeader(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"lean", "stock"} {
		benchFaults(t, 1, "--set=protocol=kafka", "--set=client="+client, "--set=copies=3", "--set=brokers=3", "--set=faults=[{at: 25%, do: kill, node: owner}]")
	}
}
