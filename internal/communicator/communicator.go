// Package communicator puts a group, its messages and its collectives together, and makes new
// communicators from old ones.
package communicator

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/collective"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/transport"
)

// Comm is one rank's end of a communicator, or of the duplicate that a window works on. Its
// accessors return nil for a nil Comm.
type Comm struct {
	group    group.Group
	messages message.Matcher
	team     collective.Team
	rank     *rank
	subsets  sync.Map   // by tag, a channel that closes when the Subset under way has ended
	agreeing sync.Mutex // one Agree or Shrink at a time
	unagreed error      // why this rank has left an agreement undecided, and so can enter no other
}

// A rank is what the communicators of one rank share.
type rank struct {
	node         *node.Node
	registry     *group.Registry
	flow         *message.FlowControl
	windowStalls atomic.Uint64

	stopQuit  func() // nil if the ranks are goroutines
	finishing sync.Once

	mu   sync.Mutex
	self *Comm
}

// Group returns the communicator's members.
func (c *Comm) Group() *group.Group {
	if c == nil {
		return nil
	}
	return &c.group
}

// Messages returns the point-to-point messages of a communicator whose group is usable.
func (c *Comm) Messages() *message.Matcher { return &c.messages }

// Team returns the collectives of a communicator whose group is usable.
func (c *Comm) Team() *collective.Team { return &c.team }

// Refuse is collective.Team.Refuse for any communicator.
func (c *Comm) Refuse(err error) error {
	if c.Group().Err() != nil {
		return err
	}
	return c.team.Refuse(err)
}

// Start starts a rank, and returns its world.
func Start(cfg node.Config) (*Comm, error) {
	r, started := new(rank), make(chan struct{})
	defer close(started)
	var world *Comm
	cfg.Prepare = func(n *node.Node) (err error) {
		r.node, r.flow = n, message.NewFlowControl(n)
		n.Watchdog.Report = r.report
		r.registry = group.NewRegistry(n, r.flow.Deliver)
		if world, err = r.newComm(nil); err != nil {
			return err
		}
		ranks := make([]int, len(n.Peers))
		for i := range ranks {
			ranks[i] = i
		}
		world.group.Open(nil, ranks, slices.Repeat([]uint32{world.group.ID}, len(ranks)))
		return nil
	}
	exit := cfg.Exit
	cfg.Exit = func(code int) {
		<-started
		_ = world.Finish() // the job has failed already
		exit(code)
	}
	n, err := node.Start(cfg)
	if err != nil {
		_ = cfg.Recorder.Close(nil) // err says more
		return nil, err
	}
	if cfg.Domain == nil {
		r.stopQuit = observe.OnQuit(os.Stderr, n.Rank, func() []string {
			cfg.Recorder.Flush(r.counters())
			return r.report()
		})
	}
	return world, nil
}

// report is what a rank says on SIGQUIT: what it waits for, and its unmatched messages.
func (r *rank) report() []string {
	const most = 16
	var unmatched []string
	for _, g := range r.registry.Groups() {
		unmatched = g.Service(group.MessageKinds).(*message.Matcher).Unmatched(unmatched, most)
	}
	slices.Sort(unmatched)
	return append(r.node.Progress.Waits(), unmatched...)
}

// CountStall counts, for RMA_STATS, that a window had to wait for credit.
func (c *Comm) CountStall() { c.rank.windowStalls.Add(1) }

// Finish ends the observation of this rank: it prints the counts, and closes the timeline.
func (c *Comm) Finish() (err error) {
	r := c.rank
	r.finishing.Do(func() {
		if r.stopQuit != nil {
			r.stopQuit()
		}
		err = r.node.Progress.Recorder.Close(r.counters())
	})
	return err
}

func (r *rank) counters() []transport.Counter {
	return append(r.node.Counters(),
		transport.Counter{Name: "message credit stalls", Value: r.flow.Stalls.Load()},
		transport.Counter{Name: "window credit stalls", Value: r.windowStalls.Load()})
}
