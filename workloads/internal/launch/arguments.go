package launch

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/streamrig/streamrig/workloads/internal/spec"
)

const (
	anyPort = "127.0.0.1:0"
	// defaultMaxMessageBytes and maxMessageBytes are the server's.
	defaultMaxMessageBytes = 5 << 20
	maxMessageBytes        = 15 << 20
	framingBytes           = 64 << 10
)

// endpoint is where a node listens. It is empty until the node has first started.
type endpoint struct {
	addr, adminURL string
	// profileURL is set for a metadata server, which has no counters to read.
	profileURL string
	// kafkaAddr is known only in a run over Kafka's protocol.
	kafkaAddr string
}

func (e endpoint) httpAddr() string {
	_, addr, _ := strings.Cut(e.adminURL, "://")
	return addr
}

// parseEndpoint reads the line that a node prints when it is ready.
func parseEndpoint(role, line string) (endpoint, error) {
	if role == spec.Metadata || role == spec.Worker {
		addr, profileURL, _ := strings.Cut(line, " ")
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return endpoint{}, fmt.Errorf("line %.80q", line)
		}
		return endpoint{addr: addr, profileURL: profileURL}, nil
	}
	t, err := spec.ParseTarget(line)
	return endpoint{addr: t.Addr, adminURL: t.AdminURL}, err
}

// arguments is the command line of a node.
func arguments(s *spec.Settings, n *node, metadataAddr string) []string {
	if n.role == spec.Standby {
		return standbyArguments(s, n)
	}
	fresh := n.machine.anyPort()
	addr, itoa := cmp.Or(n.addr, fresh), strconv.Itoa
	if n.role == spec.Worker {
		return []string{n.role, "--addr", addr}
	}
	args := []string{n.role, "--http-addr", cmp.Or(n.httpAddr(), fresh)}
	if n.role == spec.Broker || n.role == spec.Bookie {
		args = append(args, "--metadata", metadataAddr, "--name", n.identity())
	}
	if n.role == s.StorageRole() {
		args = append(args, "--data-dir", n.machine.dir(n.name), "--io", s.IO, "--fsync="+strconv.FormatBool(s.Fsync))
		args = append(args, n.machine.diskArguments(s, n.name)...)
	}
	switch n.role {
	case spec.Metadata:
		return append(args, "--addr", addr, "--data-dir", n.machine.dir(n.name), "--print-http")
	case spec.Bookie:
		return append(args, "--addr", addr)
	}

	args = append(append(args, "--pulsar-addr", addr, "--kafka-addr", cmp.Or(n.kafkaAddr, fresh)), brokerArguments(s)...)
	if s.Layout == spec.Ledger {
		args = append(args, "--ensemble", itoa(s.Ensemble), "--write-quorum", itoa(s.Copies), "--ack-quorum", itoa(s.Acks))
		args = append(args, offloadArguments(s, n)...)
	}
	switch {
	case n.role == spec.Standalone && s.Layout == spec.Ledger:
		args = append(args, "--bookies", itoa(s.Ensemble))
	case n.role == spec.Broker && s.Layout == spec.Segment:
		args = append(args, "--replica-addr", fresh, "--copies", itoa(s.Copies), "--min-in-sync", itoa(s.Acks))
	case n.role == spec.Broker && s.RepairRate > 0:
		args = append(args, "--repair-rate", itoa(s.RepairRate))
	}
	if n.role == spec.Broker {
		args = append(args, "--repair-delay", s.RepairDelay.String())
	}
	return args
}

func largestSend(s *spec.Settings) int {
	_, largest := s.SizeRange()
	return max(largest, s.BatchBytes)
}

// CheckSizes refuses a message or a batch that a streamrig broker cannot be set to take.
func CheckSizes(s *spec.Settings) error {
	if bytes, limit := largestSend(s), maxMessageBytes-framingBytes; bytes > limit {
		return fmt.Errorf("a local target takes messages and batches of at most %d bytes, not %d; lower messageSize, messageSizes or batchBytes", limit, bytes)
	}
	return nil
}

// brokerArguments are those that a standalone and a cluster's broker share.
func brokerArguments(s *spec.Settings) []string {
	args := []string{"--layout", s.Layout, "--retention", s.Retention.String()}
	if s.HasStandby {
		args = append(args, "--cluster", spec.Primary)
	}
	if s.RetentionSize > 0 {
		args = append(args, "--retention-size", strconv.Itoa(s.RetentionSize))
	}
	if s.Deduplication {
		args = append(args, "--dedup")
	}
	if bytes := largestSend(s) + framingBytes; bytes > defaultMaxMessageBytes {
		args = append(args, "--max-message-size", strconv.Itoa(bytes))
	}
	if s.CacheSize != 0 {
		args = append(args, "--cache-size", strconv.Itoa(max(0, s.CacheSize)))
	}
	if s.SegmentSize > 0 {
		args = append(args, "--segment-size", strconv.Itoa(s.SegmentSize))
	}
	return args
}
