package message

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMailboxMatchesALinearSearch(t *testing.T) {
	concrete := rapid.Custom(func(t *rapid.T) envelope {
		return envelope{rapid.Int32Range(0, 3).Draw(t, "peer"), rapid.Int32Range(0, 7).Draw(t, "tag")}
	})
	wild := rapid.Custom(func(t *rapid.T) envelope {
		return concrete.Draw(t, "envelope").patterns()[rapid.SampledFrom([]int{1, 1, 1, 2, 3, 0}).Draw(t, "wildcards")]
	})
	rapid.Check(t, func(t *rapid.T) {
		var (
			box                mailbox
			messages, receives []*transfer
			serial             uint64
		)
		add := func(q *queue, model *[]*transfer, of *rapid.Generator[envelope]) {
			for _, e := range rapid.SliceOfN(of, 1, 2*scanLimit).Draw(t, "entries") {
				serial++
				*model = append(*model, &transfer{envelope: e, serial: serial})
				q.add((*model)[len(*model)-1])
			}
		}
		take := func(q *queue, model *[]*transfer, got *transfer, fits func(*transfer) bool) {
			i := slices.IndexFunc(*model, fits)
			if i < 0 && got != nil || i >= 0 && got != (*model)[i] {
				t.Fatalf("found %+v, not entry %d", got, i)
			}
			if got != nil {
				q.take(got)
				*model = slices.Delete(*model, i, i+1)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(*rapid.T) { add(&box.messages, &messages, concrete) },
			"post":   func(*rapid.T) { add(&box.receives, &receives, wild) },
			"find a message": func(t *rapid.T) {
				p := wild.Draw(t, "pattern")
				take(&box.messages, &messages, box.message(p), func(m *transfer) bool { return p.matches(m.envelope) })
			},
			"find a receive": func(t *rapid.T) {
				e := concrete.Draw(t, "envelope")
				take(&box.receives, &receives, box.receive(e), func(r *transfer) bool { return r.matches(e) })
			},
			"cancel": func(t *rapid.T) {
				if len(receives) > 0 {
					r := receives[rapid.IntRange(0, len(receives)-1).Draw(t, "receive")]
					take(&box.receives, &receives, r, func(other *transfer) bool { return other == r })
				}
			},
		})
		if box.isEmpty() != (len(messages)+len(receives) == 0) {
			t.Fatalf("isEmpty is %v", box.isEmpty())
		}
		for _, q := range []*queue{&box.messages, &box.receives} {
			for q.head != nil {
				q.take(q.tail)
			}
			if len(q.index) > 0 {
				t.Fatalf("the index of an empty queue holds %v", q.index)
			}
		}
	})
}
