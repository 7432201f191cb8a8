// Package histogram counts durations in a few fixed buckets, without a lock.
package histogram

import (
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// The buckets' bounds double from firstBound. The last bucket has none.
	buckets    = 20
	firstBound = 32 * time.Microsecond
)

// Durations is ready when it is zero.
type Durations struct {
	counts [buckets]atomic.Uint64
	sum    atomic.Int64
}

// Add counts one duration.
func (d *Durations) Add(took time.Duration) {
	d.counts[min(bits.Len64(uint64(max(took-1, 0)/firstBound)), buckets-1)].Add(1)
	d.sum.Add(int64(took))
}

// Snapshot is the sum of some Durations at one time.
type Snapshot struct {
	counts [buckets]uint64
	sum    time.Duration
}

// Include adds what d has counted.
func (s *Snapshot) Include(d *Durations) {
	for i := range s.counts {
		s.counts[i] += d.counts[i].Load()
	}
	s.sum += time.Duration(d.sum.Load())
}

// Seconds gives Prometheus's form, in which each bound counts all that took no longer.
func (s *Snapshot) Seconds() (count uint64, sum float64, upTo map[float64]uint64) {
	upTo = map[float64]uint64{}
	for i, n := range s.counts {
		if count += n; i < buckets-1 {
			upTo[(firstBound << i).Seconds()] = count
		}
	}
	return count, s.sum.Seconds(), upTo
}
