package pulsarlean

import (
	"bytes"
	"slices"

	"github.com/streamrig/streamrig/internal/buf"
)

// keyIndex finds the messages of a partition's open batch by key. A broker
// routes an entry whole, so for Key_Shared a batch goes as one entry for each
// key, as it does from the key-based batchers of Apache's clients.
type keyIndex struct {
	keys     []byte
	messages []keyed
}

// keyed locates a key in the index's keys, and its message in the batch.
type keyed struct{ keyFrom, keyTo, from, to int }

// part is the messages of a batch that are sent as one entry.
type part struct {
	key      []byte
	messages int
	data     buf.Ref
	last     bool
}

func (x *keyIndex) reset() { x.keys, x.messages = x.keys[:0], x.messages[:0] }

func (x *keyIndex) add(key []byte, from, to int) {
	x.messages = append(x.messages, keyed{len(x.keys), len(x.keys) + len(key), from, to})
	x.keys = append(x.keys, key...)
}

func (x *keyIndex) keyOf(m keyed) []byte { return x.keys[m.keyFrom:m.keyTo] }

// split lends send each key's messages, in their order.
func (x *keyIndex) split(batch buf.Ref, send func(part)) {
	slices.SortStableFunc(x.messages, func(a, b keyed) int { return bytes.Compare(x.keyOf(a), x.keyOf(b)) })
	for rest := x.messages; len(rest) > 0; {
		e := part{key: x.keyOf(rest[0]), messages: 1}
		for e.messages < len(rest) && bytes.Equal(x.keyOf(rest[e.messages]), e.key) {
			e.messages++
		}
		e.data, e.last = gather(batch, rest[:e.messages]), e.messages == len(rest)
		send(e)
		e.data.Release()
		rest = rest[e.messages:]
	}
}

// gather returns a new reference, and copies only if other messages lie between these.
func gather(batch buf.Ref, messages []keyed) buf.Ref {
	size := 0
	for _, m := range messages {
		size += m.to - m.from
	}
	if from := messages[0].from; messages[len(messages)-1].to-from == size {
		return batch.Retain().Slice(from, from+size)
	}
	data := buf.Get(size).Slice(0, 0)
	for _, m := range messages {
		data.B = append(data.B, batch.B[m.from:m.to]...)
	}
	return data
}
