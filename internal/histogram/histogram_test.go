package histogram

import (
	"testing"
	"time"
)

func TestBoundsAreInclusive(t *testing.T) {
	var d Durations
	for _, took := range []time.Duration{0, firstBound, firstBound + 1, 2 * firstBound, 2*firstBound + 1, time.Hour} {
		d.Add(took)
	}
	var s Snapshot
	s.Include(&d)
	count, sum, upTo := s.Seconds()
	if count != 6 || int(sum) != 3600 || upTo[32e-6] != 2 || upTo[64e-6] != 4 || upTo[128e-6] != 5 || upTo[8.388608] != 5 {
		t.Errorf("got %d, %g s, %v", count, sum, upTo)
	}
}
