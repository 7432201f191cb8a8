package spec

import (
	"errors"
	"time"

	"go.yaml.in/yaml/v4"
)

// The clusters of a run with a standby. Standby is also the name and the role of that cluster's one node.
const (
	Primary = "primary"
	Standby = "standby"
)

// Values of Geo.LinkOutageKind.
const (
	SilentOutage = "silent"
	ResetOutage  = "reset"
)

const maxLinkDelay = time.Second

// Geo is a second local cluster, and the simulated link that leads to it.
type Geo struct {
	HasStandby bool
	// LinkDelay and LinkBandwidth hold in each direction. A zero bandwidth is no limit.
	LinkDelay     time.Duration
	LinkBandwidth int
	// LinkOutageAt counts from the start of the measured window. The outage may outlast that.
	LinkOutage, LinkOutageAt time.Duration
	LinkOutageKind           string

	// outageShare and outageAtShare are times that were given as parts of the window.
	outageShare, outageAtShare float64
}

var defaultGeo = Geo{LinkOutageKind: SilentOutage, outageAtShare: 0.25}

var linkKeys = []key{
	timing("linkDelay", duration(0, maxLinkDelay), func(s *Settings) *time.Duration { return &s.LinkDelay }).only(Local),
	field("linkBandwidth", parseBandwidth, func(s *Settings) *int { return &s.LinkBandwidth }).only(Local),
	windowTime("linkOutage", func(s *Settings) (*time.Duration, *float64) { return &s.LinkOutage, &s.outageShare }),
	windowTime("linkOutageAt", func(s *Settings) (*time.Duration, *float64) { return &s.LinkOutageAt, &s.outageAtShare }),
	field("linkOutageKind", oneOf(SilentOutage, ResetOutage), func(s *Settings) *string { return &s.LinkOutageKind }).only(Local),
}

var geoKeys = append([]key{field("standby", parseBool, func(s *Settings) *bool { return &s.HasStandby }).only(Local)}, linkKeys...)

// windowTime is a duration that may be given as a share of the measured window.
func windowTime(name string, at func(*Settings) (*time.Duration, *float64)) key {
	k := timing(name, nil, func(s *Settings) *time.Duration {
		d, _ := at(s)
		return d
	})
	k.set = func(s *Settings, n *yaml.Node) (err error) {
		d, share := at(s)
		*d, *share, err = timeOrShare(n)
		return err
	}
	return k.only(Local)
}

func (r *resolver) resolveGeo(c *Case) error {
	s := &c.Settings
	if !s.HasStandby {
		for _, k := range linkKeys {
			if r.given.find(k.name) != nil && r.given.find("standby") == nil {
				return r.blame(k.name, "the link leads to a standby cluster; set standby: true, or run the workload geo")
			}
		}
		s.Geo = Geo{LinkOutageKind: SilentOutage}
		return nil
	}
	s.LinkOutage += s.partOfWindow(s.outageShare)
	s.LinkOutageAt += s.partOfWindow(s.outageAtShare)
	switch {
	case r.target.Rig != nil:
		return r.blame("standby", "the link is simulated on this machine, so a rig cannot have one")
	case s.Protocol != Pulsar:
		return r.blame("protocol", "only Pulsar's topics are replicated to a standby")
	case s.LinkOutage > 0 && s.LinkOutageAt >= s.TestDuration:
		return r.blame("linkOutageAt", "the measured window, from whose start it counts, ends at %v", s.TestDuration)
	}
	return nil
}

// StandbySettings are those of the standby, which is a standalone: a cluster's lookups would lead around the link.
func (s *Settings) StandbySettings() *Settings {
	standby := *s
	if standby.Brokers, standby.Bookies = 0, 0; s.Layout == Segment {
		standby.Copies, standby.Acks = 1, 1
	}
	return &standby
}

// StoredCopies counts those of a message on all local nodes.
func (s *Settings) StoredCopies() int {
	if s.HasStandby {
		return s.Copies + s.StandbySettings().Copies
	}
	return s.Copies
}

func checkStandbyFault(f *Fault) error {
	switch {
	case f.Do == Wipe:
		return errors.New("the standby's consumers would lose their messages and their place; kill, stop or pause it")
	case f.For == 0:
		return errors.New("the standby delivers the messages, so give the fault `for`, after which it comes back")
	}
	return nil
}
