package limit

import (
	"testing"
	"time"

	"github.com/streamrig/streamrig/results"
	"github.com/streamrig/streamrig/workloads/internal/spec"
)

func TestOf(t *testing.T) {
	type scene struct {
		*results.Run
		*spec.Settings
		host *results.HostLoad
	}
	slow := func(share float64) results.DiskLoad {
		return results.DiskLoad{Name: "slow", Simulated: true, CeilingShare: &share, Utilization: share}
	}
	for name, test := range map[string]struct {
		set        func(scene)
		kind, name string
		generator  bool
	}{
		"idle":      {func(scene) {}, "unknown", "", false},
		"held":      {func(s scene) { s.ProducerRate, s.host.Disks[0].Utilization = 1000, 1 }, "offered-rate", "", false},
		"not held":  {func(s scene) { s.ProducerRate, s.host.Disks[0].Utilization = 2000, 1 }, "disk", "sda", false},
		"simulated": {func(s scene) { s.host.Disks = []results.DiskLoad{{Name: "sda", Utilization: 1}, slow(0.9)} }, "disk", "slow", false},
		"search":    {func(s scene) { s.ProducerRate, s.host.Disks[0] = spec.RateSearch, slow(0.75) }, "disk", "slow", false},
		"link":      {func(s scene) { s.host.Links = []results.LinkLoad{{Name: "eth0", Utilization: new(0.95)}} }, "network", "eth0", false},
		"generator": {func(s scene) { s.Cost.GeneratorCPUSeconds = new(19.0) }, "generator", "", true},
		"quota":     {func(s scene) { s.Cost.ServerCPUSeconds = new(72.0) }, "cpu", "h", false},
		"full processors before a busy disk": {func(s scene) {
			s.host.CPUBusy, s.host.Disks[0].Utilization, s.Cost.GeneratorCPUSeconds = new(0.9), 1, new(8.0)
		}, "cpu", "h", true},
		"a ramp that was held": {func(s scene) {
			s.RampFromRate, s.ProducerRate, s.TestDuration = 100, 1900, 10*time.Second
		}, "offered-rate", "", false},
		"bursts that were not": {func(s scene) {
			s.ProducerRate, s.BurstRate, s.host.Disks[0].Utilization = 1000, 11_000, 1
		}, "disk", "sda", false},
		"keys that share out a partition": {func(s scene) {
			s.SubscriptionType, s.KeyDistributor, s.ConsumerDelay, s.ConsumerPerSubscription = spec.KeyShared, spec.Zipf, 2*time.Millisecond, 8
			s.Skew, s.host.Disks[0].Utilization = new(1.0), 1
		}, "disk", "sda", false},
		"a hot key": {func(s scene) {
			s.SubscriptionType, s.KeyDistributor, s.ConsumerDelay, s.ConsumerPerSubscription = spec.KeyShared, spec.HotKey, 2*time.Millisecond, 8
		}, "consumer", "", false},
		"other programs": {func(s scene) { s.host.CPUs, s.host.CPUBusy, s.host.Disks[0] = 8, new(1.0), slow(0.9) }, "disk", "slow", false},
		"hot partition": {func(s scene) {
			s.ProducerRate, s.ConsumerDelay, s.PartitionsPerTopic, s.ConsumerPerSubscription = 1000, 2*time.Millisecond, 8, 8
			s.Skew, s.Consume.MessagesPerSec = new(6.4), 700
		}, "consumer", "", false},
	} {
		settings := spec.Defaults()
		run := results.Run{
			MeasuredSeconds: 10, Publish: &results.Flow{MessagesPerSec: 1000}, Consume: &results.Flow{MessagesPerSec: 1000},
			Cost:  results.Cost{GeneratorCPUSeconds: new(1.0), ServerCPUSeconds: new(2.0)},
			Hosts: []results.HostLoad{{Name: "h", CPUBusy: new(0.1), Disks: []results.DiskLoad{{Name: "sda", Utilization: 0.2}}}},
		}
		test.set(scene{&run, &settings, &run.Hosts[0]})
		if got := Of(&run, &settings, Setting{Cores: 8, SharesCores: true}); got.Kind != test.kind || got.Name != test.name || got.Generator != test.generator {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAServerOnThisMachineIsNotTakenForTheGenerator(t *testing.T) {
	settings := spec.Defaults()
	for generatorSeconds, want := range map[float64]bool{3: false, 12: true} {
		run := results.Run{
			MeasuredSeconds: 10, Publish: &results.Flow{MessagesPerSec: 1000}, Cost: results.Cost{GeneratorCPUSeconds: &generatorSeconds},
			Hosts: []results.HostLoad{{Name: "h", CPUs: 2, CPUBusy: new(1.0)}},
		}
		if got := Of(&run, &settings, Setting{Cores: 2, UnmeteredServer: true}); got.Kind != "cpu" || got.Generator != want {
			t.Errorf("with %v s in the generator: got %+v", generatorSeconds, got)
		}
	}
}
