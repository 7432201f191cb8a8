// Package pulsaradmin is what the two Pulsar drivers share: checking a target,
// managing its topics over REST, routing keys, and laying out consumers.
package pulsaradmin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/streamrig/streamrig/workloads/internal/driver"
)

const (
	probeTimeout   = 7 * time.Second
	defaultOutage  = 6 * time.Second
	cleanupTimeout = 5 * time.Second
	infoPath       = "/streamrig/v1/info"
)

// Admin implements the methods of driver.Driver that move no messages.
type Admin struct {
	rest      *restClient // nil without an admin URL
	namespace string
	// ownNamespace is set on Apache Pulsar, where durability is a namespace's policy.
	ownNamespace    bool
	durability      driver.Durability
	maxMessageBytes int
}

// Open checks that one of the Pulsar brokers at addr can carry the run, and
// prepares a namespace through adminURL, which may be empty. Both are lists with commas.
func Open(ctx context.Context, addr, adminURL string, options driver.Options) (*Admin, error) {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seeds := strings.Split(addr, ",")
	session, err := First(probe, len(seeds), func(ctx context.Context, i int) (*Session, error) {
		session, err := Dial(ctx, seeds[i], "", options.Access)
		if err == nil {
			_ = session.Conn.Close() // Nothing is left to send.
		}
		return session, err
	})
	if err != nil {
		return nil, err
	}
	if options.MessageBytes > session.MaxMessageBytes {
		return nil, fmt.Errorf("pulsar://%s takes messages of up to %d bytes, not %d", addr, session.MaxMessageBytes, options.MessageBytes)
	}
	a := &Admin{
		namespace:       cmp.Or(options.Namespace, "public/default"),
		durability:      driver.Durability{Copies: max(options.Copies, 1), Acks: max(options.Acks, 1), Fsync: options.Fsync},
		maxMessageBytes: session.MaxMessageBytes,
	}
	if adminURL == "" || options.Namespace != "" {
		return a, nil
	}
	a.rest = newRESTClient(adminURL, options.Access, patience(options))
	if err = a.readInfo(probe); hasStatus(err, http.StatusNotFound) {
		err = a.createNamespace(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// readInfo asks a streamrig server for its durability, which is the same for all topics.
func (a *Admin) readInfo(ctx context.Context) error {
	info, err := get[struct {
		Fsync       bool `json:"fsync"`
		WriteQuorum int  `json:"writeQuorum"`
		AckQuorum   int  `json:"ackQuorum"`
	}](ctx, a.rest, infoPath)
	if err != nil {
		return err
	}
	if info.WriteQuorum < 1 {
		return fmt.Errorf("%s is not a Pulsar admin service: %s gives no write quorum", a.rest, infoPath)
	}
	a.durability = driver.Durability{
		Copies: info.WriteQuorum, Acks: info.AckQuorum, Fsync: info.Fsync,
		CopiesConfirmed: true, AcksConfirmed: true, FsyncConfirmed: true,
	}
	return nil
}

func (a *Admin) createNamespace(ctx context.Context) error {
	a.namespace = "public/streamrig-" + strings.ToLower(rand.Text()[:10])
	if _, err := a.rest.do(ctx, http.MethodPut, a.namespacePath(), ""); err != nil {
		return err
	}
	a.ownNamespace = true
	path, d := a.namespacePath()+"/persistence", &a.durability
	policy := fmt.Sprintf(`{"bookkeeperEnsemble":%d,"bookkeeperWriteQuorum":%[1]d,"bookkeeperAckQuorum":%d,"managedLedgerMaxMarkDeleteRate":1}`, d.Copies, d.Acks)
	if _, err := a.rest.do(ctx, http.MethodPost, path, policy); err != nil {
		return err
	}
	stored, err := get[struct {
		WriteQuorum int `json:"bookkeeperWriteQuorum"`
		AckQuorum   int `json:"bookkeeperAckQuorum"`
	}](ctx, a.rest, path)
	if err == nil && stored.WriteQuorum > 0 {
		d.Copies, d.Acks, d.CopiesConfirmed, d.AcksConfirmed = stored.WriteQuorum, stored.AckQuorum, true, true
	}
	return err
}

// Namespace is that of the run's topics.
func (a *Admin) Namespace() string { return a.namespace }

func (a *Admin) namespacePath() string { return "/admin/v2/namespaces/" + a.namespace }

// topicPath makes a topic of one partition a plain topic, as OpenMessaging does.
func (a *Admin) topicPath(topic driver.Topic) string {
	path := "/admin/v2/persistent/" + a.namespace + "/" + url.PathEscape(topic.Name)
	if topic.Partitions > 1 {
		path += "/partitions"
	}
	return path
}

// CreateTopic implements driver.Driver. Without an admin URL it leaves a topic
// of one partition for the broker to create on first use.
func (a *Admin) CreateTopic(ctx context.Context, topic driver.Topic) error {
	body := ""
	if topic.Partitions > 1 {
		if a.rest == nil {
			return fmt.Errorf("a topic of %d partitions needs the admin API: add ?admin=http://HOST:PORT to the target", topic.Partitions)
		}
		body = strconv.Itoa(topic.Partitions)
	}
	if a.rest == nil {
		return nil
	}
	_, err := a.rest.do(ctx, http.MethodPut, a.topicPath(topic), body)
	return err
}

// DeleteTopic implements driver.Driver. Without an admin URL the topic stays.
func (a *Admin) DeleteTopic(ctx context.Context, topic driver.Topic) error {
	if a.rest == nil {
		return nil
	}
	_, err := a.rest.do(ctx, http.MethodDelete, a.topicPath(topic)+"?force=true", "")
	return err
}

// Durability implements driver.Driver. Apache Pulsar does not reveal whether
// its bookies sync, so there Fsync is only what was asked for.
func (a *Admin) Durability(context.Context, driver.Topic) (driver.Durability, error) {
	return a.durability, nil
}

// MaxMessageBytes is the broker's limit on a message or a batch.
func (a *Admin) MaxMessageBytes() int { return a.maxMessageBytes }

// PartitionName is the full name under which the wire protocol knows a partition.
func (a *Admin) PartitionName(topic driver.Topic, partition int) string {
	return PartitionName(a.namespace, topic, partition)
}

// PartitionName is that of a topic in any namespace.
func PartitionName(namespace string, topic driver.Topic, partition int) string {
	name := "persistent://" + namespace + "/" + topic.Name
	if topic.Partitions > 1 {
		name += "-partition-" + strconv.Itoa(partition)
	}
	return name
}

// Close removes the namespace that Open made, if it made one.
func (a *Admin) Close() error {
	if a.rest == nil {
		return nil
	}
	defer a.rest.client.CloseIdleConnections()
	if !a.ownNamespace {
		return nil
	}
	a.ownNamespace = false
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_, err := a.rest.do(ctx, http.MethodDelete, a.namespacePath(), "")
	return err
}
