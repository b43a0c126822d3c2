package comm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/rma"
)

// Option changes how a rank starts. It takes precedence over the environment.
type Option func(*config)

type config struct {
	settings.Settings
	observers []func(observe.Event)
	err       error // fails the start of every rank
}

func configure(opts []Option) config {
	var c config
	c.Settings, c.err = settings.Read(node.Transports())
	for _, opt := range opts {
		if opt == nil {
			c.refuse("nil Option")
		} else {
			opt(&c)
		}
	}
	return c
}

func (c *config) refuse(why string) { c.err = cmp.Or(c.err, fmt.Errorf("%w: %s", rma.ErrArg, why)) }

// WithTransport uses "shm", "tcp" or "ib" between all ranks, or fails, as RMA_TRANSPORT does. With
// "", each pair of ranks uses the best that it has.
func WithTransport(name string) Option {
	return func(c *config) {
		if clean := strings.ToLower(strings.TrimSpace(name)); clean == "" || slices.Contains(node.Transports(), clean) {
			c.Transport = clean
		} else {
			c.refuse(fmt.Sprintf("WithTransport(%q): want %s", name, settings.OneOf(node.Transports())))
		}
	}
}

// WithTimeout sets how long a silent peer, or start-up, is waited for, as RMA_TIMEOUT does. Zero is
// forever.
func WithTimeout(d time.Duration) Option {
	return func(c *config) {
		if d < 0 {
			c.refuse(fmt.Sprintf("WithTimeout(%v): want a positive duration, or 0 for no limit", d))
		} else {
			c.Timeout = d
		}
	}
}

// Event is a finished call of package comm, window or mutex, or a wait for a request that was pending.
type Event struct {
	Op        string // the call, such as "window.Put"
	Rank      int    // the caller's rank in the world
	Peer      int    // the world rank of the target, source, root or home; -1 if there is none
	Transport string // what reaches Peer; "" if there is none
	Bytes     int    // of the caller's data; 0 if the call failed
	Start     time.Time
	Duration  time.Duration
	Err       error // what the call returns
}

// WithObserver calls observer at the end of every call that communicates or synchronises, on the
// caller's goroutine, and so perhaps on several at once. Observers add up.
func WithObserver(observer func(Event)) Option {
	return func(c *config) {
		if observer == nil {
			c.refuse("WithObserver(nil)")
		} else {
			c.observers = append(c.observers, func(e observe.Event) { observer(Event(e)) })
		}
	}
}
