package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/streamrig/streamrig/internal/access/stockpulsar"
	"github.com/streamrig/streamrig/internal/printable"
)

const (
	clientTimeout = 10 * time.Second
	maxLineBytes  = 15 << 20
)

// dial connects Apache's client to serviceURL, or else to the broker that the admin API names for a topic.
func (a *adminClient) dial(ctx context.Context, serviceURL, topic string) (pulsar.Client, error) {
	path, err := topicPath(topic)
	if err != nil {
		return nil, badInput(err)
	}
	owner := struct{ BrokerURL, BrokerURLTLS string }{BrokerURL: serviceURL}
	if serviceURL == "" {
		_, body, err := a.do(ctx, adminRequest{method: http.MethodGet, path: lookupPath(path)})
		if err == nil {
			err = json.Unmarshal(body, &owner)
		}
		if err != nil {
			return nil, err
		}
	}
	credentials, err := a.credentials.access()
	if err != nil {
		return nil, err
	}
	if serviceURL == "" && (owner.BrokerURL == "" || strings.HasPrefix(a.url, "https:")) {
		owner.BrokerURL = owner.BrokerURLTLS
	}
	credentials.TLS = strings.HasPrefix(owner.BrokerURL, "pulsar+ssl:")
	options := pulsar.ClientOptions{
		URL: owner.BrokerURL, ConnectionTimeout: clientTimeout, OperationTimeout: clientTimeout,
		Logger: pulsarlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
	}
	stockpulsar.Apply(credentials, &options)
	client, err := pulsar.NewClient(options)
	if err != nil {
		return nil, badInput(fmt.Errorf("broker URL %q: %w", owner.BrokerURL, err))
	}
	return client, nil
}

func serviceURLFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("url", "", "`URL` such as pulsar://127.0.0.1:6650 (default: asked of the admin API)")
}

func (a *adminClient) produce() *cobra.Command {
	cmd := &cobra.Command{Use: "produce TOPIC", Short: "Send messages: those given, or the lines of standard input", Args: cobra.ExactArgs(1)}
	flags, serviceURL := cmd.Flags(), serviceURLFlag(cmd)
	values := flags.StringArrayP("messages", "m", nil, "`text` to send; repeat the flag, or separate messages with commas")
	separator := flags.StringP("separator", "s", ",", "`text` that separates messages; empty for none")
	times := flags.UintP("num-produce", "n", 1, "`times` to send each message")
	key := flags.StringP("key", "k", "", "the messages' `key`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := a.dial(cmd.Context(), *serviceURL, args[0])
		if err != nil {
			return err
		}
		defer client.Close()
		producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: args[0], DisableBatching: true})
		if err != nil {
			return err
		}
		defer producer.Close()
		sent := 0
		err = eachMessage(cmd, *values, *separator, func(value string) error {
			for range *times {
				if _, err := producer.Send(cmd.Context(), &pulsar.ProducerMessage{Key: *key, Payload: []byte(value)}); err != nil {
					return err
				}
				sent++
			}
			return nil
		})
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "%d messages produced\n", sent)
		return err
	}
	return cmd
}

func eachMessage(cmd *cobra.Command, values []string, separator string, send func(string) error) error {
	if separator != "" && len(values) > 0 {
		values = strings.Split(strings.Join(values, separator), separator)
	}
	for _, value := range values {
		if err := send(value); err != nil {
			return err
		}
	}
	if len(values) > 0 {
		return nil
	}
	// A read of standard input cannot be cancelled, so it is left behind on an interrupt.
	lines, input := make(chan string), bufio.NewScanner(cmd.InOrStdin())
	input.Buffer(nil, maxLineBytes)
	go func() {
		defer close(lines)
		for input.Scan() {
			lines <- input.Text()
		}
	}()
	for {
		select {
		case <-cmd.Context().Done():
			return nil
		case line, more := <-lines:
			if !more {
				return input.Err()
			}
			if err := send(line); err != nil {
				return err
			}
		}
	}
}

var (
	subscriptionTypes = map[string]pulsar.SubscriptionType{
		"exclusive": pulsar.Exclusive, "shared": pulsar.Shared, "failover": pulsar.Failover, "key_shared": pulsar.KeyShared,
	}
	initialPositions = map[string]pulsar.SubscriptionInitialPosition{
		"earliest": pulsar.SubscriptionPositionEarliest, "latest": pulsar.SubscriptionPositionLatest,
	}
)

func (a *adminClient) consume() *cobra.Command {
	cmd := &cobra.Command{Use: "consume TOPIC", Short: "Print messages, one to a line, and acknowledge them", Args: cobra.ExactArgs(1)}
	flags, serviceURL := cmd.Flags(), serviceURLFlag(cmd)
	name := flags.StringP("subscription-name", "s", "streamrig", "the subscription's `name`")
	kindText := flags.StringP("subscription-type", "t", "Exclusive", "`type`: Exclusive, Shared, Failover or Key_Shared")
	startText := flags.StringP("subscription-position", "p", "Earliest", "`where` a new subscription starts: Earliest or Latest")
	count := flags.UintP("num-messages", "n", 1, "`number` of messages to wait for; 0 goes on until interrupted")
	patience := flags.Duration("timeout", 0, "give up after this `time` without a message; 0 waits for ever")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, knownKind := subscriptionTypes[strings.ToLower(*kindText)]
		start, knownStart := initialPositions[strings.ToLower(*startText)]
		if !knownKind || !knownStart {
			return badInput(errors.New("--subscription-type is Exclusive, Shared, Failover or Key_Shared, and --subscription-position Earliest or Latest"))
		}
		client, err := a.dial(cmd.Context(), *serviceURL, args[0])
		if err != nil {
			return err
		}
		defer client.Close()
		consumer, err := client.Subscribe(pulsar.ConsumerOptions{
			Topic: args[0], SubscriptionName: *name, Type: kind, SubscriptionInitialPosition: start,
			EnableBatchIndexAcknowledgment: true, AckWithResponse: true,
		})
		if err != nil {
			return err
		}
		defer consumer.Close()
		return printMessages(cmd, consumer, *count, *patience)
	}
	return cmd
}

func printMessages(cmd *cobra.Command, consumer pulsar.Consumer, count uint, patience time.Duration) error {
	for received := uint(0); count == 0 || received < count; received++ {
		var impatient <-chan time.Time
		if patience > 0 {
			impatient = time.After(patience)
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-impatient:
			if count == 0 {
				return nil
			}
			return fmt.Errorf("received %d of %d messages, and then none for %v", received, count, patience)
		case message := <-consumer.Chan():
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), printable.Line(string(message.Payload()))); err != nil {
				return err
			}
			if err := consumer.Ack(message); err != nil {
				return err
			}
		}
	}
	return nil
}
