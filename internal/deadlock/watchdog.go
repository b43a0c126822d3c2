// Package deadlock finds ranks that wait for each other for ever, and ends their waits.
//
// A rank is blocked if somebody sleeps there without a deadline, and nothing has woken or arrived for a
// while. It then needs the ranks that could end those waits. A blocked rank asks around, in rounds:
//
//  1. Survey: it asks those that it needs, and those that they need, until the set is closed. It gives up
//     at a rank that is not blocked, and at a lower one, which does the same for a part of this set.
//  2. Examine: each makes sure that all that it has sent has arrived, and looks at its goroutines.
//  3. Confirm: each says that nothing has happened to it since the survey.
//
// So there was a moment when all were blocked and no message was on its way. If no rank has a goroutine
// that could still act, all their waits fail. Otherwise the waits go on, and are logged once.
package deadlock

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

const (
	quietTime     = 2 * time.Second // before a rank is blocked
	inquiryPeriod = 500 * time.Millisecond
	answerTime    = 5 * time.Second
	mostAsked     = 64 // at a time
	mostLines     = 16 // of a description
)

// The kinds of messages. Y is a ticket, and X the version of the rank that is asked.
const (
	kindSurvey  = iota + 1 // the answer lists the needed ranks, or is empty if all are
	kindExamine            // Flags: 1 to leave the goroutines to the rank that asks
	kindConfirm
	kindDescribe
	kindPing
	kindVerdict // the payload describes the deadlock
	kindAnswer  // Code: a status
)

type status uint16

const (
	active status = iota
	unsure
	stuck
)

// Object is a route.Object that has waits.
type Object interface {
	// Stalled says that a wait for a rank of the world, or -1, takes long.
	Stalled(peer int)
	// Members returns the object's ranks in the world.
	Members() []int32
}

// Watchdog is one rank's end. It is the object route.Watchdog.
type Watchdog struct {
	rank    int
	router  *route.Router
	engine  *progress.Engine
	members *membership.View

	// Report describes what this rank waits for, one line each. It is set before the first wait.
	Report func() []string
	// Closing says that the world is being closed, so that no goroutine can end a wait any more.
	Closing atomic.Bool
	// Found says that this rank has been in a deadlock.
	Found atomic.Bool

	inquiring atomic.Bool // its holder has the next three fields
	inquired  time.Duration
	lastBusy  int // the rank at which the last survey gave up
	logged    bool

	examining sync.Mutex // its holder has the next two
	unflushed []int      // peers that may not have all that was sent to them
	nextDump  time.Duration

	mu        sync.Mutex
	arrivals  uint64
	version   uint64 // changes with everything that happens to this rank
	changed   time.Duration
	confirmed time.Duration
	ticket    uint64
	open      map[uint64]chan<- answer
}

type answer struct {
	rank    int
	status  status
	version uint64
	payload []byte
}

// Init readies a rank's watchdog.
func (d *Watchdog) Init(rank int, router *route.Router, engine *progress.Engine, members *membership.View) {
	d.rank, d.router, d.engine, d.members, d.open = rank, router, engine, members, map[uint64]chan<- answer{}
	engine.OnStall, d.Report = d.tick, engine.Waits
	_, _ = router.Register(d) // the second cannot fail
}

func (d *Watchdog) object(s progress.Sleeper) Object {
	o, _ := d.router.Find(s.Key.Object).(Object)
	return o
}

func (d *Watchdog) tick() {
	for _, s := range d.engine.TakeStalled() {
		if o := d.object(s); o != nil {
			o.Stalled(s.Peer)
		}
	}
	if _, quiet := d.observe(); quiet && !d.inquiring.Swap(true) {
		d.engine.Go(func() {
			defer d.inquiring.Store(false)
			if sys.Now()-d.inquired > inquiryPeriod {
				d.inquire()
				d.inquired = sys.Now()
			}
		})
	}
}

// observe returns this rank's version, and reports whether that has lasted.
func (d *Watchdog) observe() (version uint64, quiet bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.router.TakeHeard() {
		d.arrivals++
	}
	now := sys.Now()
	if version = d.engine.Version() + d.arrivals; version != d.version {
		d.version, d.changed = version, now
	}
	return version, now-d.changed >= quietTime && now-d.engine.TimedUntil() >= quietTime
}

// needs returns the ranks that could end a wait here, or nil for all. It reports whether this rank is blocked.
func (d *Watchdog) needs() (ranks []int, blocked bool) {
	sleepers, all := d.engine.Sleepers(), d.engine.InProcess // goroutines cannot be told apart by rank
	requests := d.engine.Requests() > 0
	objects := map[Object]bool{}
	for _, s := range sleepers {
		switch o := d.object(s); {
		case s.Bounded || s.Key.Object == progress.RankObject:
			return nil, false
		case o == nil:
			all = true
		case s.Peer >= 0 && s.Detail == nil:
			ranks = append(ranks, s.Peer)
		case !objects[o]:
			objects[o] = true
			for _, rank := range o.Members() {
				ranks = append(ranks, int(rank))
			}
		}
	}
	slices.Sort(ranks)
	if ranks = slices.Compact(ranks); all || requests || len(ranks) == len(d.engine.Peers) || 4*len(ranks) > transport.MinPayload {
		ranks = nil
	}
	return ranks, len(sleepers) > 0 || requests
}

// Place implements route.Object.
func (*Watchdog) Place(int, transport.Header, int) []byte { return nil }

// Deliver implements route.Object.
func (d *Watchdog) Deliver(from int, h transport.Header, payload []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch h.Kind {
	case kindAnswer:
		if to := d.open[h.Y]; to != nil {
			delete(d.open, h.Y)
			to <- answer{from, status(h.Code), h.X, bytes.Clone(payload)}
		}
	case kindVerdict:
		d.Found.Store(true)
		d.engine.Interrupt(d.confirmed, fmt.Errorf("%w: %s", rma.ErrDeadlock, payload))
	default:
		d.engine.Go(func() {
			a := d.serve(h)
			d.router.Post(from, transport.Header{Kind: kindAnswer, Object: route.Watchdog, Code: uint16(a.status), X: a.version, Y: h.Y}, a.payload, 0)
		})
	}
}

func (d *Watchdog) serve(h transport.Header) answer {
	now := sys.Now()
	version, quiet := d.observe()
	a := answer{status: stuck, version: version}
	switch {
	case h.Kind == kindPing:
	case h.Kind == kindDescribe:
		lines := d.Report()
		text := strings.Join(lines[:min(len(lines), mostLines)], "\n")
		a.payload = []byte(text[:min(len(text), transport.MinPayload/(2*mostLines))])
	case !quiet || h.Kind != kindSurvey && h.X != version:
		a.status = active
	case h.Kind == kindSurvey:
		ranks, blocked := d.needs()
		for _, rank := range ranks {
			a.payload = binary.LittleEndian.AppendUint32(a.payload, uint32(rank))
		}
		if !blocked {
			a.status = active
		}
	case h.Kind == kindExamine:
		a.status = d.examine(h.Flags == 0)
	default:
		d.mu.Lock()
		defer d.mu.Unlock()
		d.confirmed = now
	}
	return a
}

func (d *Watchdog) examine(goroutines bool) status {
	if !d.examining.TryLock() {
		return active
	}
	defer d.examining.Unlock()
	d.unflushed = slices.DeleteFunc(append(d.unflushed, d.router.TakeSent()...), d.isGone)
	slices.Sort(d.unflushed)
	d.unflushed = slices.Compact(d.unflushed)
	if d.ask(transport.Header{Kind: kindPing}, d.unflushed, nil, func(answer) {}) == active { // it follows the messages
		return active
	}
	d.unflushed = nil
	start, sleepers := sys.Now(), d.engine.Sleepers()
	switch {
	case slices.ContainsFunc(sleepers, func(s progress.Sleeper) bool { return s.Cancellable }):
		return unsure
	case !goroutines || d.Closing.Load() && !d.engine.InProcess:
		return stuck
	case start < d.nextDump:
		return active
	}
	all := sys.Goroutines()
	d.nextDump = start + 20*(sys.Now()-start) // a dump stops the world
	if !d.engine.InProcess {
		return classify(all, len(sleepers))
	}
	return classify(withoutCallers(all), -1)
}

func (d *Watchdog) isGone(rank int) bool { return d.members.Gone(rank) != nil }
