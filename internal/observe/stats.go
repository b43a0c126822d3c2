package observe

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

type row struct{ op, transport string }

type tally struct {
	calls, errors, bytes uint64
	total, longest       time.Duration
}

type stats map[row]*tally

func (s stats) add(e *Event) {
	key := row{e.Op, e.Transport}
	t := s[key]
	if t == nil {
		t = new(tally)
		s[key] = t
	}
	if t.calls++; e.Err != nil {
		t.errors++
	}
	t.bytes += uint64(e.Bytes)
	t.total += e.Duration
	t.longest = max(t.longest, e.Duration)
}

// print writes the table in one piece, with the rank on every line.
func (s stats) print(w io.Writer, rank int, counters []transport.Counter) {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "rank %d: operation\ttransport\tcalls\terrors\tbytes\ttime\tmean\tlongest\n", rank)
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b row) int {
		return cmp.Or(cmp.Compare(a.op, b.op), cmp.Compare(a.transport, b.transport))
	}) {
		t := s[key]
		fmt.Fprintf(table, "rank %d: %s\t%s\t%d\t%d\t%d\t%v\t%v\t%v\n", rank, key.op, cmp.Or(key.transport, "-"),
			t.calls, t.errors, t.bytes, t.total, t.total/time.Duration(t.calls), t.longest)
	}
	table.Flush()
	for _, c := range counters {
		fmt.Fprintf(&text, "rank %d: %s: %d\n", rank, c.Name, c.Value)
	}
	_, _ = w.Write(text.Bytes()) // there is nowhere left to complain
}
