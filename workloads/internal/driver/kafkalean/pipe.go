package kafkalean

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamrig/streamrig/workloads/internal/driver/kafkaadmin"
)

// sendShipped is called with filling held.
func (l *lane) sendShipped() {
	if !l.shipped {
		return
	}
	l.shipped = false
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendWaiting()
}

// sendWaiting is called with mu held.
func (l *lane) sendWaiting() {
	for l.ready.Len() > 0 && l.inFlight.Load() < maxInFlight {
		l.sendRequest()
	}
}

func (l *lane) sendRequest() {
	var request []sentBatch
	if last := len(l.spare) - 1; last >= 0 {
		request, l.spare = l.spare[last][:0], l.spare[:last]
	}
	size := len(l.head)
	for n := l.ready.Len(); n > 0 && size < requestBytes; n-- {
		partition := l.ready.Pop()
		queue := &l.waiting[partition]
		batch := queue.Pop()
		if queue.Len() > 0 {
			l.ready.Push(partition)
		}
		request, l.bodies = append(request, sentBatch{partition, batch.sequence}), append(l.bodies, batch.data)
		size += len(batch.data.B)
	}
	// The head begins with the frame's size, and ends with the number of partitions.
	const requestNumberAt = 8
	binary.BigEndian.PutUint32(l.head, uint32(size-4))
	binary.BigEndian.PutUint32(l.head[requestNumberAt:], l.requests)
	binary.BigEndian.PutUint32(l.head[len(l.head)-4:], uint32(len(request)))
	l.requests++
	l.inFlight.Add(1)
	l.writer.Send(l.head, l.bodies...)
	l.sent <- request
	for _, body := range l.bodies {
		body.Release()
	}
	l.bodies = l.bodies[:0]
}

func (l *lane) readAnswers() error {
	response := kmsg.ProduceResponse{Version: produceVersion}
	for {
		if err := l.conn.read(&response); err != nil {
			return err
		}
		request, ok := l.oldestRequest()
		if !ok {
			return errors.New("a response came to no request")
		}
		if err := checkAnswer(&response, len(request)); err != nil {
			return err
		}
		l.settle(request)
	}
}

func (l *lane) oldestRequest() ([]sentBatch, bool) {
	l.mu.Lock() // An answer can arrive before sendRequest has returned.
	defer l.mu.Unlock()
	select {
	case request := <-l.sent:
		return request, true
	default:
		return nil, false
	}
}

// checkAnswer fails unless every batch of the request was stored.
func checkAnswer(response *kmsg.ProduceResponse, batches int) error {
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != batches {
		return fmt.Errorf("a response does not answer the %d batches of its request", batches)
	}
	for _, answer := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			if answer.ErrorMessage != nil {
				err = kafkaadmin.Explain(err, *answer.ErrorMessage)
			}
			return fmt.Errorf("partition %d: %w", answer.Partition, err)
		}
	}
	return nil
}

// settleWhenWritten stands in for the answers that acks=0 does not get.
func (l *lane) settleWhenWritten(life context.Context) {
	for {
		select {
		case request := <-l.sent:
			l.writer.WaitForRoom(1)
			l.settle(request)
		case <-life.Done():
			return
		}
	}
}

// settle acknowledges a request's batches, and gives its place to those waiting.
func (l *lane) settle(request []sentBatch) {
	for _, batch := range request {
		l.batches.Settle(batch.partition, batch.sequence, nil)
	}
	l.mu.Lock()
	l.spare = append(l.spare, request)
	l.inFlight.Add(-1)
	l.sendWaiting()
	l.mu.Unlock()
	l.drainIfDue()
}
