package window

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onesided/onesided/rma"
)

// Option configures a window.
type Option func(*config)

type config struct {
	slots int
	info  info
	err   error
}

const maxSlots = 1 << 16

func configure(opts []Option) (config, error) {
	cfg := config{slots: 16, info: info{ordering: "rar,raw,war,waw", ops: "same_op_no_op", alignment: cacheLine}}
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	if cfg.slots < 0 || cfg.slots > maxSlots {
		return cfg, fmt.Errorf("%w: %d slots; a window has 0 to %d", rma.ErrArg, cfg.slots, maxSlots)
	}
	return cfg, cfg.err
}

// Slots sets the number of notification slots of each rank: 16 unless set, and at most 65,536. All
// ranks must give the same.
func Slots(n int) Option { return func(c *config) { c.slots = n } }

// Info sets one of MPI's info keys, which docs/porting.md lists. As in MPI, an unknown key is
// ignored. A value that the key does not take is rma.ErrArg.
func Info(key, value string) Option {
	return func(c *config) { c.err = cmp.Or(c.err, c.info.set(key, value)) }
}

// NoLocks is the info key no_locks: this rank's calls of Lock, LockShared and LockAll are rma.ErrEpoch.
func NoLocks() Option { return Info("no_locks", "true") }

// SameSize is the info key same_size: parts that differ in length are rma.ErrMismatch.
func SameSize() Option { return Info("same_size", "true") }

// SharedNoncontig is the info key alloc_shared_noncontig: each part of [AllocateShared] begins a page.
func SharedNoncontig() Option { return Info("alloc_shared_noncontig", "true") }

type info struct {
	noLocks, sameSize, sameUnit, noncontig bool
	ordering, ops                          string
	granularity, alignment                 int
}

func (i *info) set(key, value string) (err error) {
	key, value = strings.ToLower(strings.TrimSpace(key)), strings.ToLower(strings.Join(strings.Fields(value), ""))
	takes, ok := "true or false", true
	switch key {
	case "no_locks":
		i.noLocks, err = strconv.ParseBool(value)
	case "same_size":
		i.sameSize, err = strconv.ParseBool(value)
	case "same_disp_unit":
		i.sameUnit, err = strconv.ParseBool(value)
	case "alloc_shared_noncontig":
		i.noncontig, err = strconv.ParseBool(value)
	case "accumulate_ordering":
		unknown := func(order string) bool { return !slices.Contains([]string{"rar", "raw", "war", "waw"}, order) }
		i.ordering, takes = value, "none, or a list of rar, raw, war and waw"
		ok = value == "none" || !slices.ContainsFunc(strings.Split(value, ","), unknown)
	case "accumulate_ops":
		i.ops, takes, ok = value, "same_op or same_op_no_op", value == "same_op" || value == "same_op_no_op"
	case "mpi_accumulate_granularity":
		i.granularity, err = strconv.Atoi(value)
		takes, ok = "a number of bytes", i.granularity >= 0
	case "mpi_minimum_memory_alignment":
		i.alignment, err = strconv.Atoi(value)
		takes, ok = "a power of two up to 4096", i.alignment > 0 && pageSize%i.alignment == 0
	}
	if err != nil || !ok {
		return fmt.Errorf("%w: info key %s takes %s, not %q", rma.ErrArg, key, takes, value)
	}
	return nil
}

// Info returns the value of every info key that windows know; nil for a nil window.
func (w *Window[T]) Info() map[string]string {
	c := w.core()
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return map[string]string{
		"no_locks":                     strconv.FormatBool(c.info.noLocks),
		"same_size":                    strconv.FormatBool(c.info.sameSize),
		"same_disp_unit":               strconv.FormatBool(c.info.sameUnit),
		"alloc_shared_noncontig":       strconv.FormatBool(c.padded),
		"accumulate_ordering":          c.info.ordering,
		"accumulate_ops":               c.info.ops,
		"mpi_accumulate_granularity":   strconv.Itoa(c.info.granularity),
		"mpi_minimum_memory_alignment": strconv.Itoa(c.info.alignment),
	}
}

// SetInfo changes an info key on this rank. Those that only a constructor heeds keep their values.
// Setting no_locks inside an epoch is rma.ErrEpoch.
func (w *Window[T]) SetInfo(key, value string) error {
	c := w.core()
	call := c.group().Begin("window.SetInfo", -1)
	return call.End(0, c.setInfo(key, value))
}

func (c *core) setInfo(key, value string) error {
	if err := c.err(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.info
	if err := changed.set(key, value); err != nil {
		return err
	}
	if changed.noLocks && !c.info.noLocks && !c.idle() {
		return c.wrongEpoch(needIdle)
	}
	changed.sameSize, changed.alignment = c.info.sameSize, c.info.alignment
	c.info = changed
	return nil
}
