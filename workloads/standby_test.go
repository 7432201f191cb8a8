package workloads

import (
	"strings"
	"testing"
	"time"
)

func TestLinkKeys(t *testing.T) {
	cases := mustLoad(t, LoadOptions{Duration: "8s", Set: []string{"layout=segment", "standby=false,true", "linkDelay=0,20ms"}}, "geo").cases
	if len(cases) != 3 {
		t.Fatalf("got %d cases, but the link means nothing without a standby", len(cases))
	}
	if s := cases[2].Settings; s.LinkDelay != 20*time.Millisecond || s.LinkOutage != 2*time.Second || s.LinkOutageAt != 2*time.Second || s.LongestOutage() != s.LinkOutage {
		t.Errorf("got %+v", s.Geo)
	}
	for _, c := range []struct{ workload, set, want string }{
		{"latency", "linkDelay=5ms", "set standby: true"},
		{"geo", "linkDelay=50", "linkDelay"},
		{"geo", "linkOutageAt=100%", "ends at 20s"},
		{"geo", "protocol=kafka", "only Pulsar's topics"},
		{"geo", "faults=[{at: 1s, do: kill, node: standby}]", "give the fault `for`"},
		{"geo", "faults=[{at: 1s, do: wipe, node: standby, for: 1s}]", "kill, stop or pause it"},
		{"geo", "faults=[{at: 1s, do: kill, node: stanby, for: 1s}]", "did you mean standby"},
		{"latency", "faults=[{at: 1s, do: kill, node: standby, for: 1s}]", "the only node is standalone"},
	} {
		if _, err := Load([]string{c.workload}, LoadOptions{Set: []string{c.set}}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: got %v, want %q", c.workload, c.set, err, c.want)
		}
	}
}
