// Package launch starts the nodes of a local target or a rig, takes them down and
// brings them back, and reads what any server costs the machine.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamrig/streamrig/internal/access"
	"github.com/streamrig/streamrig/workloads/internal/spec"
)

const (
	startTimeout = time.Minute
	// deathDelay is how long a connection may be seen to break before its server is seen to exit.
	deathDelay = 200 * time.Millisecond
)

// Cluster is the nodes of one run, with a data directory of their own: a
// standalone, or a metadata node with brokers and bookies.
type Cluster struct {
	settings *spec.Settings
	site     site
	secrets  secrets
	log      tail

	// failed ends when a node dies unasked, with that as its cause.
	failed context.Context
	fail   context.CancelCauseFunc

	mu sync.Mutex
	// nodes begin with the standalone or the metadata node.
	nodes []*node
	// lives are all the processes that were started.
	lives  []*life
	killed bool
}

// node is a name and its data, which outlast a process. Cluster.mu guards what changes.
type node struct {
	name, role string
	machine    machine
	access     access.Access

	endpoint
	life *life
	// up is set while it is ready and no fault holds it.
	up     bool
	paused bool
	// faults counts those done to it, and wipes those that took its data.
	faults, wipes int
	release       func()
}

// identity is the name under which the cluster knows it. A bookie's cookie
// bars its old name once it is wiped, so it joins as a new one.
func (n *node) identity() string {
	if n.role == spec.Bookie && n.wipes > 0 {
		return fmt.Sprintf("%s-new%d", n.name, n.wipes)
	}
	return n.name
}

func (n *node) title() string {
	if host := n.machine.hostName(); host != "" {
		return n.name + " on " + host
	}
	if n.role == spec.Standalone {
		return "the local server"
	}
	return n.name
}

// life is one process of a node.
type life struct {
	process
	*probe
	log tail
	// watched is set while an exit would be a failure.
	watched bool
	// generates is set for a worker, whose costs are not the server's.
	generates bool
}

func (l *life) death(n *node) error {
	status := "exit status 0"
	if err := l.exitError(); err != nil {
		status = err.Error()
	}
	return fmt.Errorf("%s died (%s)%s", n.title(), status, l.log.ending())
}

// Start runs executable as each node, with a fresh directory under parent, and
// returns when all are ready and know of each other.
func Start(ctx context.Context, executable, parent string, settings *spec.Settings) (*Cluster, error) {
	data, err := newDataDir(parent)
	if err != nil {
		return nil, err
	}
	c := newCluster(settings, &localSite{thisMachine: thisMachine{executable, data.serverPath()}, data: data})
	if c.secrets, err = newSecrets(filepath.Join(data.path, "secrets"), settings.Security); err == nil {
		err = c.startAll(ctx)
	}
	if err == nil {
		err = c.startStandby(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func newCluster(settings *spec.Settings, site site) *Cluster {
	c := &Cluster{settings: settings, site: site, log: tail{limit: clusterLogBytes}}
	c.failed, c.fail = context.WithCancelCause(context.Background())
	return c
}

func (c *Cluster) startAll(ctx context.Context) error {
	if !c.settings.Clustered() {
		return c.start(ctx, c.newNode(spec.Standalone))
	}
	for _, tier := range []struct {
		role  string
		count int
	}{{spec.Metadata, 1}, {spec.Bookie, c.settings.Bookies}, {spec.Broker, c.settings.Brokers}} {
		if err := c.startTier(ctx, tier.role, tier.count); err != nil {
			return err
		}
	}
	return c.awaitRoster(ctx)
}

func (c *Cluster) startTier(ctx context.Context, role string, count int) error {
	group, ctx := errgroup.WithContext(ctx)
	for range count {
		n := c.newNode(role)
		group.Go(func() error { return c.start(ctx, n) })
	}
	return group.Wait()
}

func (c *Cluster) newNode(role string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &node{name: role, role: role, access: c.Access(), release: func() {}}
	if role != spec.Standalone && role != spec.Metadata && role != spec.Standby {
		number := 1
		for _, other := range c.nodes {
			if other.role == role {
				number++
			}
		}
		n.name = spec.NodeName(role, number)
	}
	n.machine = c.site.machine(n.name)
	c.nodes = append(c.nodes, n)
	return n
}

// start gives a node a new process, on the ports of its last, and waits until it is ready.
func (c *Cluster) start(ctx context.Context, n *node) error {
	l, err := c.spawn(n)
	if err != nil {
		return fmt.Errorf("start %s: %w", n.title(), err)
	}
	at, err := awaitReady(ctx, n, l)
	if err == nil && c.settings.Protocol == spec.Kafka && (n.role == spec.Standalone || n.role == spec.Broker) {
		at.kafkaAddr, err = readKafkaAddr(ctx, n, at.adminURL)
	}
	if err != nil {
		l.signal(syscall.SIGKILL)
		<-l.exited()
		return err
	}
	l.setAdminURL(at.adminURL)
	c.mu.Lock()
	n.endpoint, n.up, l.watched = at, true, true
	c.mu.Unlock()
	c.note("%s is ready at %s", n.name, at.addr)
	go func() {
		<-l.exited()
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.watched {
			c.fail(l.death(n))
		}
	}()
	return nil
}

func (c *Cluster) spawn(n *node) (l *life, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed {
		return nil, context.Canceled
	}
	n.release()
	l = &life{log: tail{limit: nodeLogBytes}, generates: n.role == spec.Worker}
	l.process, err = n.machine.start(c.secrets.apply(arguments(c.settings, n, c.nodes[0].addr)), io.MultiWriter(&l.log, &labelled{name: n.name, shared: &c.log}))
	if err != nil {
		return nil, err
	}
	l.probe = newProbe(l.process)
	l.node, l.access = n.name, n.access
	n.life, c.lives = l, append(c.lives, l)
	return l, nil
}

func awaitReady(ctx context.Context, n *node, l *life) (endpoint, error) {
	select {
	case line := <-l.ready():
		at, err := parseEndpoint(n.role, line)
		if err != nil {
			err = fmt.Errorf("%s is not a streamrig server: it printed the %w", n.title(), err)
		}
		return at, err
	case <-l.exited():
		return endpoint{}, l.death(n)
	case <-time.After(startTimeout):
		return endpoint{}, fmt.Errorf("%s was not ready after %v%s", n.title(), startTimeout, l.log.ending())
	case <-ctx.Done():
		return endpoint{}, ctx.Err()
	}
}

func readKafkaAddr(ctx context.Context, n *node, adminURL string) (string, error) {
	if info := ReadInfo(ctx, adminURL, n.access); info != nil && info.KafkaAddr+info.KafkaTLSAddr != "" {
		return cmp.Or(info.KafkaTLSAddr, info.KafkaAddr), nil
	}
	return "", fmt.Errorf("%s does not say where it serves Kafka's protocol", n.title())
}

// live copies the nodes that are up and have one of the roles.
func (c *Cluster) live(roles ...string) []node {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []node
	for _, n := range c.nodes {
		if n.up && slices.Contains(roles, n.role) {
			list = append(list, *n)
		}
	}
	return list
}

// Brokers gives the address of each broker that is up, or of the standalone.
func (c *Cluster) Brokers() []spec.Target {
	var list []spec.Target
	for _, n := range c.live(spec.Standalone, spec.Broker) {
		target := spec.Target{Scheme: spec.Pulsar, Addr: n.addr, AdminURL: n.adminURL, Access: n.access}
		if n.kafkaAddr != "" {
			target.Scheme, target.Addr = spec.Kafka, n.kafkaAddr
		}
		list = append(list, target)
	}
	return list
}

// AdminURLs gives those of the servers that are up, by name. A standalone is called "server".
func (c *Cluster) AdminURLs() map[string]string {
	urls := map[string]string{}
	for _, n := range c.live(spec.Broker, spec.Bookie, spec.Standby) {
		urls[n.name] = n.adminURL
	}
	for _, n := range c.live(spec.Standalone) {
		urls["server"] = n.adminURL
	}
	for _, n := range c.live(spec.Metadata) {
		urls[n.name] = n.profileURL
	}
	return urls
}

func (c *Cluster) probes() []*probe {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []*probe
	for _, l := range c.lives {
		if !l.generates {
			list = append(list, l.probe)
		}
	}
	return list
}

// NewMeter measures all the nodes together, across their restarts.
func (c *Cluster) NewMeter() *Meter {
	m := newMeter(c.probes, c.site.diskBytes)
	c.AddHosts(m)
	return m
}

// AddHosts has a meter that has not started follow the cluster's other machines too.
func (c *Cluster) AddHosts(m *Meter) { m.loads.others = c.site.otherHosts }

func (c *Cluster) note(format string, args ...any) {
	_, _ = fmt.Fprintf(&c.log, "%-10s time=%s %s\n", "bench", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), fmt.Sprintf(format, args...))
}

// Log is the end of what all nodes have logged, with the faults among it.
func (c *Cluster) Log() string { return c.log.String() }

// Watch returns an error as soon as a node dies unasked or the disk is about
// to fill, and nil when ctx ends first.
func (c *Cluster) Watch(ctx context.Context) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.failed.Done():
			return context.Cause(c.failed)
		case <-ticker.C:
			if err := c.site.checkSpace(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

// Explain replaces a run's error by a node's death, if that is behind it.
func (c *Cluster) Explain(err error) error {
	select {
	case <-c.failed.Done():
		return context.Cause(c.failed)
	case <-time.After(deathDelay):
		return err
	}
}

// Kill ends every node, paused or not, without waiting, and lets no other start.
// It may be called at any time.
func (c *Cluster) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killed = true
	for _, l := range c.lives {
		l.signal(syscall.SIGKILL)
	}
	for _, n := range c.nodes {
		n.release()
	}
}

// Close ends the nodes and removes their data, which is why they need no clean stop.
func (c *Cluster) Close() error {
	c.Kill()
	for _, l := range c.lives {
		<-l.exited()
	}
	return c.site.remove()
}
