package georep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/streamrig/streamrig/core/internal/schema"
	"github.com/streamrig/streamrig/core/internal/stamp"
	"github.com/streamrig/streamrig/protocol/pulsar"
)

const (
	// Entries without a version have the latest schema looked up for each new
	// producer, and again after recheckAfter. A metadata outage holds them up for lookTimeout.
	recheckAfter = 30 * time.Second
	lookTimeout  = 2 * time.Second
	maxProducers = 4096
)

// schemaMap registers a session's schemas in the other cluster, each before its first message.
type schemaMap struct {
	link    *link
	conn    *conn
	subject schema.Subject
	// theirs gives the other cluster's version for each of ours.
	theirs map[schema.Number][]byte
	// producers have had the latest schema looked up since checkedMillis, a publish time. It is nil if that failed.
	producers     map[string]bool
	checkedMillis int64
}

func newSchemaMap(l *link, c *conn) schemaMap {
	return schemaMap{link: l, conn: c, subject: l.config.Broker.Schemas(l.Log), theirs: map[schema.Number][]byte{}, producers: map[string]bool{}}
}

// versionFor gives the version that an entry is to carry there.
func (m *schemaMap) versionFor(ctx context.Context, e *stamp.Entry) ([]byte, error) {
	number, err := schema.ParseNumber(e.SchemaVersion)
	if err != nil || number == schema.Latest {
		return nil, m.sendLatest(ctx, e)
	}
	if version, known := m.theirs[number]; known {
		return version, nil
	}
	found, err := m.subject.Get(ctx, number)
	switch {
	case errors.Is(err, schema.ErrNotFound):
		slog.Warn("entries whose schema has been deleted are replicated without one", "topic", m.link.Log, "cluster", m.link.Cluster, "version", number)
		m.theirs[number] = nil
	case err != nil:
		return nil, entryError{fmt.Errorf("read the schema of an entry: %w", err)}
	default:
		if err := m.register(ctx, found); err != nil {
			return nil, err
		}
	}
	return m.theirs[number], nil
}

// sendLatest is for an entry that names no version. Apache's Go client sends such
// entries whenever it does not batch, and consumers read them by the latest schema.
func (m *schemaMap) sendLatest(ctx context.Context, e *stamp.Entry) error {
	if e.PublishTimeMillis > m.checkedMillis+recheckAfter.Milliseconds() || len(m.producers) >= maxProducers {
		m.producers, m.checkedMillis = map[string]bool{}, e.PublishTimeMillis
	}
	if m.producers == nil || m.producers[string(e.Producer)] {
		return nil
	}
	m.producers[string(e.Producer)] = true
	brief, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	latest, err := m.subject.Get(brief, schema.Latest)
	if _, known := m.theirs[latest.Number]; err == nil && !known {
		return m.register(ctx, latest)
	}
	if err != nil && !errors.Is(err, schema.ErrNotFound) {
		m.producers = nil
	}
	return nil
}

func (m *schemaMap) register(ctx context.Context, v schema.Version) error {
	l := m.link
	request := &pulsar.GetOrCreateSchema{
		RequestID: m.conn.newID(), Topic: l.Log.String(), Schema: *v.Wire(m.subject.Name()), ProducerName: stamp.ProducerName(l.config.Cluster, l.Cluster),
	}
	answer, err := ask[*pulsar.GetOrCreateSchemaResponse](ctx, m.conn, request.RequestID, request)
	if _, refused := errors.AsType[pulsar.Failure](err); refused {
		return entryError{fmt.Errorf("the other cluster refuses version %d of the topic's schema: %w", v.Number, err)}
	} else if err != nil {
		return err
	}
	m.theirs[v.Number] = answer.Version
	return nil
}
