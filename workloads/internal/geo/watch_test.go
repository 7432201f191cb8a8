package geo

import (
	"testing"
	"time"

	"github.com/streamrig/streamrig/results"
)

func TestCatchUpCountsFromEachFaultsEnd(t *testing.T) {
	samples := []results.Lag{
		{Seconds: 1, Entries: 5, Millis: 100}, {Seconds: 3, Entries: 900, Millis: 2000}, {Seconds: 4.5, Entries: 5, Millis: 200},
		{Seconds: 6.25}, {Seconds: 8, Entries: 900, Millis: 1000},
	}
	faults := []results.Fault{{BackSeconds: new(3.0)}, {}, {BackSeconds: new(6.0)}, {BackSeconds: new(7.0)}}
	if longest := timeCatchUps(faults[:3], samples, 200*time.Millisecond); *longest != 1500 || faults[1].CatchUpMillis != nil || *faults[2].CatchUpMillis != 250 {
		t.Errorf("got %v, %+v", *longest, faults)
	}
	if longest := timeCatchUps(faults, samples, 200*time.Millisecond); longest != nil {
		t.Errorf("got %v, though the standby never caught up after the last", *longest)
	}
}
