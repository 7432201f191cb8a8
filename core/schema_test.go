package core_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/streamrig/streamrig/core"
)

const schemaRoute = "/admin/v2/schemas/public/default/t/schema"

func userSchema(extraFields string) pulsar.Schema {
	return pulsar.NewAvroSchema(`{"type":"record","name":"User","fields":[{"name":"id","type":"int"}`+extraFields+`]}`, nil)
}

func TestSchemasOutlastARestartAndGoWithTheirTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, core.StandaloneConfig{Layout: core.SegmentLayout})
	type user struct {
		ID   int    `avro:"id"`
		Name string `avro:"name"`
	}
	first, second := userSchema(""), userSchema(`,{"name":"name","type":"string","default":""}`)
	r.request(http.MethodPut, "/admin/v2/persistent/public/default/t/partitions", "2")
	options := pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Schema: first}
	consumer, err := r.client.Subscribe(options)
	r.check(err)
	consumer.Close()
	producer, err := r.client.CreateProducer(pulsar.ProducerOptions{Topic: "t", Schema: first})
	r.check(err)
	_, err = producer.Send(r.ctx, &pulsar.ProducerMessage{Value: user{7, "ann"}, Schema: second})
	r.check(err)
	if _, err = r.client.CreateProducer(pulsar.ProducerOptions{Topic: "t", Schema: userSchema(`,{"name":"age","type":"int"}`)}); !strings.Contains(fmt.Sprint(err), "IncompatibleSchema") {
		t.Errorf("a producer with a new required field: %v", err)
	}
	if _, err = r.client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "other", Schema: pulsar.NewStringSchema(nil)}); !strings.Contains(fmt.Sprint(err), "STRING is not AVRO") {
		t.Errorf("a consumer of strings: %v", err)
	}

	r.restart()
	consumer, err = r.client.Subscribe(options)
	r.check(err)
	message, err := consumer.Receive(r.ctx)
	r.check(err)
	var got user
	if r.check(message.GetSchemaValue(&got)); got != (user{7, "ann"}) || string(message.SchemaVersion()) != "\x00\x00\x00\x00\x00\x00\x00\x01" {
		t.Errorf("got %v in version %x", got, message.SchemaVersion())
	}
	consumer.Close()

	for _, step := range []struct {
		method, path string
		want         int
	}{
		{http.MethodPut, "non-persistent/public/default/t", http.StatusOK},
		{http.MethodDelete, "non-persistent/public/default/t", http.StatusOK},
		{http.MethodDelete, "persistent/public/default/t/partitions?force=true", http.StatusNotFound},
	} {
		if status, reply := r.request(step.method, "/admin/v2/"+step.path, ""); status != http.StatusNoContent {
			t.Fatalf("%s %s: %d %s", step.method, step.path, status, reply)
		}
		if status, reply := r.request(http.MethodGet, schemaRoute, ""); status != step.want {
			t.Errorf("after %s %s: %d %s", step.method, step.path, status, reply)
		}
	}
}

func TestBrokersAgreeOnSchemaVersions(t *testing.T) {
	t.Parallel()
	c := newClusterRig(t, core.SegmentLayout, 1)
	const each = 4
	var uploads sync.WaitGroup
	for name, b := range c.brokers {
		uploads.Go(func() {
			for i := range each {
				// Every broker also uploads one that the others do.
				for _, definition := range []string{fmt.Sprint(name, i), "common"} {
					if status, reply := c.requestTo(b.HTTPAddr(), http.MethodPost, schemaRoute, `{"type":"EXTERNAL","schema":"`+definition+`"}`); status != http.StatusOK {
						t.Errorf("%s: %d %s", name, status, reply)
					}
				}
			}
		})
	}
	uploads.Wait()
	versions := len(c.brokers)*each + 1
	if all := c.want(http.MethodGet, schemaRoute+"s", "", http.StatusOK, fmt.Sprintf(`"version":%d,`, versions-1)); strings.Count(all, `"version"`) != versions {
		t.Errorf("want %d versions: %s", versions, all)
	}
	c.want(http.MethodDelete, "/admin/v2/namespaces/public/default", "", http.StatusNoContent, "")
	c.want(http.MethodPut, "/admin/v2/namespaces/public/default", "", http.StatusNoContent, "")
	c.want(http.MethodGet, schemaRoute, "", http.StatusNotFound, "has none")
}
