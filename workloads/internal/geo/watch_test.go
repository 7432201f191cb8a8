package geo

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/streamrig/streamrig/internal/access"
	"github.com/streamrig/streamrig/results"
	"github.com/streamrig/streamrig/workloads/internal/driver"
	"github.com/streamrig/streamrig/workloads/internal/driver/pulsaradmin"
	"github.com/streamrig/streamrig/workloads/internal/spec"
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

func TestABacklogOfUnknownAgeGivesNoSample(t *testing.T) {
	for stats, samples := range map[string]int{
		`{"replicationBacklog":900}`:                               0,
		`{"replicationBacklog":900,"replicationDelayInMillis":20}`: 1,
		`{"replicationBacklog":1,"connected":true}`:                1,
		`{}`: 1,
	} {
		primary := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"replication":{"standby":%s}}`, stats)
		}))
		p := &Pair{settings: new(spec.Settings), admin: pulsaradmin.NewREST(primary.URL, access.Access{}), topics: []driver.Topic{{Name: "t"}}}
		p.now = func() time.Duration { return 0 }
		if p.sample(t.Context()); len(p.samples) != samples {
			t.Errorf("%s: got %v, %s", stats, p.samples, p.problem)
		}
		p.admin.Close()
		primary.Close()
	}
}
