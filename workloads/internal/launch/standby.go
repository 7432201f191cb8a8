package launch

import (
	"context"
	"slices"

	"github.com/streamrig/streamrig/workloads/internal/spec"
)

// startStandby adds the node that is the second cluster, if the run has one.
func (c *Cluster) startStandby(ctx context.Context) error {
	if !c.settings.HasStandby {
		return nil
	}
	return c.start(ctx, c.newNode(spec.Standby))
}

func standbyArguments(s *spec.Settings, n *node) []string {
	standalone := *n
	standalone.role = spec.Standalone
	args := arguments(s.StandbySettings(), &standalone, "")
	args[slices.Index(args, "--cluster")+1] = spec.Standby
	return args
}

// Standby gives the address of the second cluster, which it keeps across restarts.
func (c *Cluster) Standby() spec.Target {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.named(spec.Standby)
	return spec.Target{Scheme: spec.Pulsar, Addr: n.addr, AdminURL: n.adminURL, Access: n.access}
}
