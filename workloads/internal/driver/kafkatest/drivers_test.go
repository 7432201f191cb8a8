package kafkatest

import (
	"context"
	"fmt"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamrig/streamrig/workloads/internal/driver"
	"github.com/streamrig/streamrig/workloads/internal/driver/drivertest"
)

func TestContract(t *testing.T) {
	eachClient(t, func(t *testing.T, connect constructor) {
		addr := anyBroker(t)
		drivertest.Run(t, drivertest.Target{
			New: func(ctx context.Context, options driver.Options) (driver.Driver, error) {
				return connect(ctx, addr, options)
			},
		})
	})
}

func TestEachClientReadsWhatTheOtherWrites(t *testing.T) {
	t.Parallel()
	addr := anyBroker(t)
	for from, to := range map[string]string{"lean": "stock", "stock": "lean"} {
		for _, compression := range append(compressions, "none") {
			t.Run(from+"/"+compression, func(t *testing.T) {
				options := defaults()
				options.Compression = compression
				writer, reader := newRig(t, clients[from], addr, options), newRig(t, clients[to], addr, defaults())
				reader.value = writer.value
				topic := writer.topic(3)
				reader.subscribe(topic)
				writer.send(writer.producer(topic), 3, 600)
				writer.awaitCount(&writer.acked, 600)
				reader.awaitCount(&reader.received, 600)
			})
		}
	}
}

func TestShapes(t *testing.T) {
	eachClient(t, func(t *testing.T, connect constructor) {
		addr := anyBroker(t)
		for name, shape := range map[string]struct{ partitions, messages, messageBytes int }{
			"ThousandPartitions":   {1000, 3000, 100},
			"PastKafkasBatchLimit": {1, 2, 5 << 20},
		} {
			t.Run(name, func(t *testing.T) {
				options := defaults()
				options.MessageBytes = shape.messageBytes
				r := newRig(t, connect, addr, options)
				topic := r.topic(shape.partitions)
				r.subscribe(topic)
				r.send(r.producer(topic), shape.partitions, shape.messages)
				r.awaitCount(&r.acked, shape.messages)
				r.awaitCount(&r.received, shape.messages)
			})
		}
	})
}

func TestKeysHashAsInJava(t *testing.T) {
	r := newRig(t, clients["lean"], anyBroker(t), defaults())
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		if got, want := r.PartitionOf([]byte(key), math.MaxInt32), int(hash&math.MaxInt32); got != want {
			t.Errorf("%q hashes to %d, want %d", key, got, want)
		}
	}
	other := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for size := 1; size < 20; size++ {
		key := []byte("\xff\xfe\x80 a key with high bytes \x81"[:size])
		if got, want := r.PartitionOf(key, 1000), other.Partition(&kgo.Record{Key: key}, 1000); got != want {
			t.Errorf("%q goes to partition %d, and in franz-go to %d", key, got, want)
		}
	}
}

func TestSyncIsReadBack(t *testing.T) {
	addr := anyBroker(t)
	for _, fsync := range []bool{true, false} {
		options := defaults()
		options.Fsync = fsync
		r := newRig(t, clients["lean"], addr, options)
		got, err := r.Durability(t.Context(), r.topic(1))
		must(t, err)
		if got.Fsync != fsync || fsync && !got.FsyncConfirmed {
			t.Errorf("fsync %t reads back as %+v", fsync, got)
		}
	}
}

// BenchmarkSendAndReceive reports this process's CPU for a 1 KiB message. That
// is the client's alone only with a real broker.
func BenchmarkSendAndReceive(b *testing.B) {
	for _, client := range []string{"lean", "stock"} {
		for _, partitions := range []int{16, 1000} {
			b.Run(fmt.Sprint(client, "/", partitions), func(b *testing.B) {
				options := defaults()
				r := newRig(b, clients[client], anyBroker(b), options)
				topic := r.topic(partitions)
				r.subscribe(topic)
				producer := r.producer(topic)
				b.SetBytes(int64(options.MessageBytes))
				b.ReportAllocs()
				b.ResetTimer()
				before := cpuTime(b)
				r.send(producer, partitions, b.N)
				r.awaitCount(&r.received, b.N)
				b.StopTimer()
				b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
