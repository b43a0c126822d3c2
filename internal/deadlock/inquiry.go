package deadlock

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// ask sends a request to some ranks, with their versions, and passes each answer to take. It returns the
// least status, as soon as that is active. A rank that does not answer in time counts as active.
func (d *Watchdog) ask(h transport.Header, ranks []int, versions map[int]uint64, take func(answer)) status {
	least := stuck
	for batch := range slices.Chunk(ranks, mostAsked) {
		if least = min(least, d.askBatch(h, batch, versions, take)); least == active {
			break
		}
	}
	return least
}

func (d *Watchdog) askBatch(h transport.Header, ranks []int, versions map[int]uint64, take func(answer)) status {
	answers, least := make(chan answer, len(ranks)), stuck
	for _, rank := range ranks {
		d.mu.Lock()
		d.ticket++
		ticket := d.ticket
		d.open[ticket] = answers
		d.mu.Unlock()
		defer func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			delete(d.open, ticket)
		}()
		h.Object, h.X, h.Y = route.Watchdog, versions[rank], ticket
		d.router.Post(rank, h, nil, 0)
	}
	for left, end := len(ranks), sys.Now()+answerTime; left > 0 && least != active; {
		select {
		case a := <-answers:
			take(a)
			left, least = left-1, min(least, a.status)
		case <-time.After(10 * time.Millisecond):
			if sys.Now() > end || d.engine.Closed() || slices.ContainsFunc(ranks, d.isGone) {
				return active
			}
		}
	}
	return least
}

func (d *Watchdog) inquire() {
	ranks, versions := d.survey()
	if ranks == nil {
		return
	}
	ignore := func(answer) {}
	result := d.ask(transport.Header{Kind: kindExamine}, ranks[:1], versions, ignore)
	if result == active || result == unsure && d.logged {
		return
	}
	h := transport.Header{Kind: kindExamine}
	if d.engine.InProcess {
		h.Flags = 1
	}
	result = min(result, d.ask(h, ranks[1:], versions, ignore))
	if result == active || result == unsure && d.logged || d.ask(transport.Header{Kind: kindConfirm}, ranks, versions, ignore) == active {
		return
	}
	lines := d.describe(ranks)
	if result == unsure {
		if d.logged = true; strings.Contains(strings.Join(lines, ""), "to free") {
			lines = append(lines, "A deferred Free may be holding back an error. Defer Close instead, which does not wait.")
		}
		fmt.Fprintf(os.Stderr, "onesided: these ranks wait for each other, and go on waiting, since a goroutine or a context may end that:\n\t%s\n", strings.Join(lines, "\n\t"))
		return
	}
	for _, rank := range slices.Backward(ranks) {
		d.router.Post(rank, transport.Header{Kind: kindVerdict, Object: route.Watchdog}, []byte(strings.Join(lines, "; ")), 0)
	}
}

// survey returns a closed set of blocked ranks, this one first, and their versions. It returns nil if
// there is none, or if it is for a lower rank to find.
func (d *Watchdog) survey() (ranks []int, versions map[int]uint64) {
	ranks, versions = []int{d.rank}, map[int]uint64{d.rank: 0}
	hasAll, hasLower := false, false
	need := func(rank int) {
		if _, has := versions[rank]; !has && rank < len(d.engine.Peers) && !d.isGone(rank) {
			ranks, versions[rank], hasLower = append(ranks, rank), 0, hasLower || rank < d.rank
		}
	}
	take := func(a answer) {
		if versions[a.rank] = a.version; a.status == active {
			d.lastBusy = a.rank
		}
		for field := range slices.Chunk(a.payload[:len(a.payload)&^3], 4) {
			need(int(binary.LittleEndian.Uint32(field) & math.MaxInt32))
		}
		if len(a.payload) == 0 && !hasAll && a.status != active {
			hasAll = true
			for rank := 0; rank < len(d.engine.Peers) && !hasLower; rank++ {
				need(rank)
			}
		}
	}
	for asked := 0; asked < len(ranks); {
		// Most surveys end at a rank that computes, so they start small, and with the last such rank.
		if i := slices.Index(ranks[asked:], d.lastBusy); i > 0 {
			ranks[asked], ranks[asked+i] = ranks[asked+i], ranks[asked]
		}
		batch := slices.Clone(ranks[asked:min(len(ranks), max(2*asked, 1))])
		if asked += len(batch); d.ask(transport.Header{Kind: kindSurvey}, batch, nil, take) == active || hasLower {
			return nil, nil
		}
	}
	return ranks, versions
}

// describe says who waits for whom. Of the ranks that wait for the same thing, it names a few.
func (d *Watchdog) describe(ranks []int) (lines []string) {
	const mostAlike = 4
	texts := map[int]string{}
	d.ask(transport.Header{Kind: kindDescribe}, ranks, nil, func(a answer) { texts[a.rank] = string(a.payload) })
	alike, omitted := map[string]int{}, 0
	for _, rank := range slices.Sorted(maps.Keys(texts)) {
		for line := range strings.Lines(texts[rank]) {
			line, _, _ = strings.Cut(strings.TrimSpace(line), ", since ")
			what, _, _ := strings.Cut(line, " (")
			if alike[what]++; alike[what] > mostAlike || len(lines) == mostLines {
				omitted++
			} else {
				lines = append(lines, fmt.Sprintf("rank %d %s", rank, line))
			}
		}
	}
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more waits", omitted))
	}
	return lines
}
