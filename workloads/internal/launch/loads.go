package launch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/streamrig/streamrig/internal/host"
	"github.com/streamrig/streamrig/internal/simdisk"
	"github.com/streamrig/streamrig/results"
)

// simulationTimeout keeps a node that hangs from holding up the timeline.
const simulationTimeout = 300 * time.Millisecond

// loads follows the machines of a run, and the disks that its servers simulate.
type loads struct {
	// others reads the machines besides this one. It may be nil.
	others func() []host.Counters

	mu                  sync.Mutex
	sampled, start, end []host.Counters
	simulated           []results.SimulatedDisk
}

// simulatedDisks asks a node, unless it has already said that it has none.
func (p *probe) simulatedDisks() (disks []simdisk.Counters) {
	p.mu.Lock()
	url := p.adminURL
	p.mu.Unlock()
	if url == "" || p.simulatesNothing.Load() {
		return nil
	}
	body, err := get(context.Background(), p.access, url+"/streamrig/v1/simulated-disks", simulationTimeout)
	if err == nil {
		err = json.Unmarshal(body, &disks)
	}
	p.simulatesNothing.Store(len(disks) == 0 && !errors.Is(err, context.DeadlineExceeded))
	return disks
}

// read returns this machine first, with the simulated disks among its own.
func (l *loads) read(probes []*probe) []host.Counters {
	answers := make([][]simdisk.Counters, len(probes))
	var others []host.Counters
	var asking sync.WaitGroup
	for i, p := range probes {
		asking.Go(func() { answers[i] = p.simulatedDisks() })
	}
	if l.others != nil {
		asking.Go(func() { others = l.others() })
	}
	here := host.Read()
	asking.Wait()
	for i, disks := range answers {
		for _, d := range disks {
			if slices.ContainsFunc(here.Disks, func(other host.Disk) bool { return other.Name == d.Name }) {
				d.Name += "#" + strconv.Itoa(i+1)
			}
			here.Disks = append(here.Disks, host.Disk{
				Name: d.Name, Simulated: true, ReadBytes: float64(d.ReadBytes), WrittenBytes: float64(d.WrittenBytes),
				Flushes: float64(d.Flushes), BusySeconds: d.BusySeconds, QueuedSeconds: -1, CeilingBytesPerSec: float64(d.BytesPerSec),
			})
			if described := (results.SimulatedDisk{Name: d.Name, BytesPerSec: d.BytesPerSec, SyncLatencyMicros: d.SyncLatencyMicros}); !slices.Contains(l.simulated, described) {
				l.simulated = append(l.simulated, described)
			}
		}
	}
	return append([]host.Counters{here}, others...)
}

// mark takes a reading into one of the fields, and returns the load since the one that was there.
func (l *loads) mark(field *[]host.Counters, probes []*probe) []results.HostLoad {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := *field
	*field = l.read(probes)
	return between(before, *field)
}

func between(before, after []host.Counters) (all []results.HostLoad) {
	for i := range min(len(before), len(after)) {
		if load := host.Load(before[i], after[i]); load.CPUBusy != nil || len(load.Disks) > 0 {
			all = append(all, load)
		}
	}
	return all
}

// RecordSimulated lists the simulated disks that have been seen so far.
func (m *Meter) RecordSimulated(run *results.Run) {
	m.loads.mu.Lock()
	defer m.loads.mu.Unlock()
	run.Simulated = slices.Clone(m.loads.simulated)
}

// RecordLoad fills in how busy the machines were in the window, and what was simulated.
func (m *Meter) RecordLoad(run *results.Run) {
	m.loads.mu.Lock()
	defer m.loads.mu.Unlock()
	run.Hosts, run.Simulated = between(m.loads.start, m.loads.end), m.loads.simulated
	if written := run.Cost.DiskBytesWritten; written != nil && run.Publish != nil && run.Publish.BytesPerSec > 0 {
		run.Cost.WriteAmplification = new(float64(*written) / (run.Publish.BytesPerSec * run.MeasuredSeconds))
	}
}
