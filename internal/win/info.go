package win

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

const maxSlots = 1 << 16

// Config is what a window is made with.
type Config struct {
	Slots int

	// Comm is the communicator that the window works on, once it is made.
	Comm *communicator.Comm

	op     string // the constructor
	flavor Flavor
	typ    *datatype.Type
	info   info
	err    error // fails the constructor on every rank
	owner  Owner
	locks  lock.Config
}

// NewConfig returns the defaults.
func NewConfig(flavor Flavor) *Config {
	return &Config{
		Slots: 16, op: "window." + flavor.String(), flavor: flavor, locks: lock.Config{Readers: true},
		info: info{ordering: "rar,raw,war,waw", ops: "same_op_no_op", alignment: cacheLine},
	}
}

// SetType takes the results of datatype.Of.
func (cfg *Config) SetType(typ *datatype.Type, err error) {
	cfg.typ, cfg.err = typ, cmp.Or(err, cfg.err)
}

// SetInfo sets an info key.
func (cfg *Config) SetInfo(key, value string) { cfg.err = cmp.Or(cfg.err, cfg.info.set(key, value)) }

// HoldMutexes makes the window's data the cells of its lock table, in place of the epoch lock. op
// names the constructor, and a status that is not nil fails it.
func (cfg *Config) HoldMutexes(op string, owner Owner, locks lock.Config, status error) {
	locks.Mutex = true
	cfg.Slots, cfg.op, cfg.owner, cfg.locks, cfg.err = 0, op, owner, locks, status
}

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

// SetInfo is window.Window.SetInfo.
func (w *Window) SetInfo(key, value string) error {
	return w.call("window.SetInfo", -1, func() error { return w.setInfo(key, value) })
}

func (w *Window) setInfo(key, value string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.info
	if err := changed.set(key, value); err != nil {
		return err
	}
	if changed.noLocks && !w.info.noLocks && !w.idle() {
		return w.wrongEpoch(needIdle)
	}
	changed.sameSize, changed.alignment = w.info.sameSize, w.info.alignment
	w.info = changed
	return nil
}

// Info returns the value of every info key that windows know; nil for a nil window.
func (w *Window) Info() map[string]string {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return map[string]string{
		"no_locks":                     strconv.FormatBool(w.info.noLocks),
		"same_size":                    strconv.FormatBool(w.info.sameSize),
		"same_disp_unit":               strconv.FormatBool(w.info.sameUnit),
		"alloc_shared_noncontig":       strconv.FormatBool(w.padded),
		"accumulate_ordering":          w.info.ordering,
		"accumulate_ops":               w.info.ops,
		"mpi_accumulate_granularity":   strconv.Itoa(w.info.granularity),
		"mpi_minimum_memory_alignment": strconv.Itoa(w.info.alignment),
	}
}
