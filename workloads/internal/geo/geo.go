// Package geo joins a run's two clusters by a simulated link, and measures how far the standby lags.
package geo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/streamrig/streamrig/workloads/internal/driver"
	"github.com/streamrig/streamrig/workloads/internal/driver/pulsaradmin"
	"github.com/streamrig/streamrig/workloads/internal/spec"
	"github.com/streamrig/streamrig/workloads/internal/wan"
)

// A local target's topics are in this namespace.
const tenant, namespace = "public", "public/default"

// Pair is a primary that replicates to a standby.
type Pair struct {
	settings *spec.Settings
	link     *wan.Link
	admin    *pulsaradmin.REST

	mu     sync.Mutex
	topics []driver.Topic

	watch
}

// Join sets replication up through Pulsar's admin API. The primary learns of no way to the standby but the link.
func Join(ctx context.Context, s *spec.Settings, primary, standby spec.Target) (*Pair, error) {
	p := &Pair{settings: s, link: wan.New(s.LinkDelay, s.LinkBandwidth), admin: pulsaradmin.NewREST(primary.AdminURL, primary.Access)}
	if err := p.join(ctx, standby); err != nil {
		return nil, errors.Join(fmt.Errorf("set up replication: %w", err), p.Close())
	}
	return p, nil
}

func (p *Pair) join(ctx context.Context, standby spec.Target) error {
	record, err := p.describe(standby)
	if err != nil {
		return err
	}
	both := fmt.Sprintf("[%q,%q]", spec.Primary, spec.Standby)
	for _, step := range []struct{ method, path, body string }{
		{http.MethodPut, "clusters/" + spec.Standby, string(record)},
		{http.MethodPost, "tenants/" + tenant, `{"allowedClusters":` + both + "}"},
		{http.MethodPost, "namespaces/" + namespace + "/replication", both},
	} {
		if _, err := p.admin.Do(ctx, step.method, "/admin/v2/"+step.path, step.body); err != nil {
			return err
		}
	}
	return nil
}

// describe returns Pulsar's record of a cluster, with the addresses of the link.
func (p *Pair) describe(standby spec.Target) ([]byte, error) {
	admin, err := url.Parse(standby.AdminURL)
	if err != nil {
		return nil, err
	}
	addr, addrErr := p.link.Forward(standby.Addr)
	admin.Host, err = p.link.Forward(admin.Host)
	if err := errors.Join(addrErr, err); err != nil {
		return nil, err
	}
	var record struct {
		AdminURL     string `json:"serviceUrl,omitempty"`
		AdminURLTLS  string `json:"serviceUrlTls,omitempty"`
		BrokerURL    string `json:"brokerServiceUrl,omitempty"`
		BrokerURLTLS string `json:"brokerServiceUrlTls,omitempty"`
		TLS          bool   `json:"brokerClientTlsEnabled"`
		CAFile       string `json:"brokerClientTrustCertsFilePath,omitempty"`
		Plugin       string `json:"authenticationPlugin,omitempty"`
		Token        string `json:"authenticationParameters,omitempty"`
	}
	a := standby.Access
	if broker := a.Scheme(spec.Pulsar) + "://" + addr; a.TLS {
		record.AdminURLTLS, record.BrokerURLTLS, record.TLS, record.CAFile = admin.String(), broker, true, a.Files.CAFile
	} else {
		record.AdminURL, record.BrokerURL = admin.String(), broker
	}
	if a.Token != "" {
		record.Plugin, record.Token = "org.apache.pulsar.client.impl.auth.AuthenticationToken", string(a.Token)
	}
	return json.Marshal(record)
}

// Close takes the link down.
func (p *Pair) Close() error {
	p.admin.Close()
	return p.link.Close()
}

// Driver produces on the primary and consumes on the standby.
func (p *Pair) Driver(primary, standby driver.Driver) driver.Driver {
	return split{primary, standby, p}
}

type split struct {
	driver.Driver
	standby driver.Driver
	pair    *Pair
}

// CreateTopic starts with the standby, where the primary would otherwise make the topic.
func (s split) CreateTopic(ctx context.Context, topic driver.Topic) error {
	if err := s.standby.CreateTopic(ctx, topic); err != nil {
		return err
	}
	s.pair.mu.Lock()
	s.pair.topics = append(s.pair.topics, topic)
	s.pair.mu.Unlock()
	return s.Driver.CreateTopic(ctx, topic)
}

func (s split) DeleteTopic(ctx context.Context, topic driver.Topic) error {
	return errors.Join(s.Driver.DeleteTopic(ctx, topic), s.standby.DeleteTopic(ctx, topic))
}

func (s split) Subscribe(ctx context.Context, topic driver.Topic, name string, handlers []driver.Handler) (driver.Subscription, error) {
	return s.standby.Subscribe(ctx, topic, name, handlers)
}

// PartitionName is how faults find a partition's owner.
func (s split) PartitionName(topic driver.Topic, partition int) string {
	return pulsaradmin.PartitionName(namespace, topic, partition)
}

func (s split) Close() error { return errors.Join(s.Driver.Close(), s.standby.Close()) }

// standing is what topic stats say of the replication to one cluster.
type standing struct {
	Entries int64   `json:"replicationBacklog"`
	Millis  float64 `json:"replicationDelayInMillis"`
	Problem string  `json:"lastError"`
	// Connected is a single topic's.
	Connected bool `json:"connected"`
}

// lag sums the entries of all topics, and takes the age of the oldest.
func (p *Pair) lag(ctx context.Context) (sum standing, _ error) {
	p.mu.Lock()
	topics := p.topics
	p.mu.Unlock()
	for _, topic := range topics {
		route := "stats"
		if topic.Partitions > 1 {
			route = "partitioned-stats?perPartition=false"
		}
		reply, err := p.admin.Do(ctx, http.MethodGet, strings.Join([]string{"/admin/v2/persistent", namespace, url.PathEscape(topic.Name), route}, "/"), "")
		var stats struct{ Replication map[string]*standing }
		if err == nil {
			err = json.Unmarshal(reply, &stats)
		}
		one := stats.Replication[spec.Standby]
		switch {
		case err != nil:
			return sum, err
		case one == nil:
			return sum, fmt.Errorf("%s is not replicated to the standby", topic.Name)
		case one.Entries > 0 && one.Millis == 0 && !one.Connected:
			// A primary that has just started would otherwise seem to have caught up.
			return sum, fmt.Errorf("the age of the backlog of %s is not known yet", topic.Name)
		}
		sum = standing{Entries: sum.Entries + one.Entries, Millis: max(sum.Millis, one.Millis), Problem: cmp.Or(sum.Problem, one.Problem)}
	}
	return sum, nil
}
