//go:build linux && !portable

package shm

import (
	"bytes"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// inboxFrom returns an inbox through which messages have passed up to a position and a bulk offset.
func inboxFrom(position, bulk uint32) *inbox {
	in := inboxAt(aligned(inboxSize))
	for back := range uint32(cellCount) {
		c := &in.cells[(position-1-back)%cellCount]
		c.stamp.Store(le(position - back))
	}
	in.tail.set(position)
	in.bulkTail.set(bulk)
	in.seenHead, in.seenBulkHead = in.tail, in.bulkTail
	in.head.Store(le(position))
	in.bulkHead.Store(le(bulk))
	return in
}

// The counters start just before they wrap, and writers die with any of their stores missing.
func TestInboxIsAQueue(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 2*line), rapid.IntRange(transport.MinPayload-5000, transport.MinPayload))
	rapid.Check(t, func(t *rapid.T) {
		head := math.MaxUint32 - rapid.Uint32Range(0, 600).Draw(t, "position")
		in := inboxFrom(head, -(line * rapid.Uint32Range(0, 5000).Draw(t, "bulk")))
		var model [][]byte
		var seed uint64
		write := func(size int) bool {
			seed++
			payload := transporttest.Pattern(seed, size)
			sent := in.append(1, transport.Packed{}, payload)
			if sent {
				model = append(model, payload)
			} else if len(model) < bulkSize/transport.MinPayload-1 {
				t.Fatalf("no room behind %d messages", len(model))
			}
			return sent
		}
		read := func() {
			c := in.at(head)
			if (c == nil) != (len(model) == 0) || c != nil && !bytes.Equal(in.payload(c), model[0]) {
				t.Fatalf("position %d is not the first of the %d messages", head, len(model))
			}
			if c != nil {
				head, model = head+1, model[1:]
				if end, ok := c.bulkEnd(); ok {
					in.bulkHead.Store(le(end))
				}
				in.head.Store(le(head))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"read": func(*rapid.T) { read() },
			"write": func(t *rapid.T) {
				size := sizes.Draw(t, "size")
				for n := rapid.IntRange(1, 300).Draw(t, "count"); n > 0 && write(size); {
					n--
				}
			},
			"empty": func(*rapid.T) {
				for len(model) > 0 {
					read()
				}
			},
			"die": func(t *rapid.T) {
				tail, bulkTail := in.tail, in.bulkTail
				c := &in.cells[tail.get()%cellCount]
				stamp := c.stamp.Load()
				if !write(sizes.Draw(t, "size")) {
					return
				}
				switch rapid.IntRange(0, 3).Draw(t, "missing") {
				case 0:
					in.tail = tail
				case 1:
					in.bulkTail = bulkTail
				case 2:
					c.stamp.Store(stamp)
					model = model[:len(model)-1]
					fallthrough
				case 3:
					in.tail, in.bulkTail = tail, bulkTail
				}
				in.repair()
			},
		})
		for len(model) > 0 {
			read()
		}
	})
}
