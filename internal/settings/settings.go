// Package settings is the one place that reads the environment.
package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onesided/onesided/rma"
)

// DefaultTimeout applies when RMA_TIMEOUT is not set.
const DefaultTimeout = 60 * time.Second

// Settings holds the values of the variables.
type Settings struct {
	Transport string        // RMA_TRANSPORT: a transport's name, or "" to choose per pair of ranks
	Iface     string        // RMA_IFACE: an interface's name, a subnet, or ""
	Timeout   time.Duration // RMA_TIMEOUT: 0 is forever
	TLS       Switch        // RMA_TLS
	Quorum    Switch        // RMA_QUORUM
	Stats     bool          // RMA_STATS
	Trace     string        // RMA_TRACE: a folder, or ""
}

// Switch is a variable whose default is not simply off.
type Switch uint8

// The values of a Switch.
const (
	Unset Switch = iota
	On
	Off
)

// Or reports whether the switch is on, given its default.
func (s Switch) Or(byDefault bool) bool { return s == On || s == Unset && byDefault }

func parseChoice(text string) (Switch, bool) {
	on, ok := parseSwitch(text)
	if on {
		return On, ok
	}
	return Off, ok
}

// Read returns the settings of this process. An empty variable counts as unset. Spaces around a
// value do not matter, nor does letter case outside the name of a folder.
// The error wraps [rma.ErrArg] and names every bad variable, each of which counts as unset.
func Read(transports []string) (Settings, error) {
	s := Settings{Timeout: DefaultTimeout}
	const onOff = "1 or 0 (also true, false, yes, no, on, off)"
	err := errors.Join(
		Variable(&s.Transport, "RMA_TRANSPORT", OneOf(transports), func(text string) (string, bool) {
			text = strings.ToLower(text)
			return text, slices.Contains(transports, text)
		}),
		Variable(&s.Iface, "RMA_IFACE", "an interface such as eth0, or a subnet such as 10.1.0.0/16", parseIface),
		Variable(&s.Timeout, "RMA_TIMEOUT", "a duration such as 90s or 5m, or 0 for no limit", parseTimeout),
		Variable(&s.TLS, "RMA_TLS", onOff, parseChoice),
		Variable(&s.Quorum, "RMA_QUORUM", onOff, parseChoice),
		Variable(&s.Stats, "RMA_STATS", onOff, parseSwitch),
		Variable(&s.Trace, "RMA_TRACE", "a folder, such as ./traces, or 0", parseFolder),
	)
	return s, err
}

// Bad returns the error for a variable whose value is not one that it accepts.
func Bad(name, value, accepts string) error {
	return fmt.Errorf("%w: %s=%q: want %s", rma.ErrArg, name, value, accepts)
}

// OneOf lists alternatives for an error's text.
func OneOf(names []string) string {
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// Text returns a variable's value without the spaces around it.
func Text(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Number stores a variable that is set, and must then hold an integer from least to most.
func Number(dst *int, name string, least, most int) error {
	return Variable(dst, name, fmt.Sprintf("a number from %d to %d", least, most), func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n >= least && n <= most
	})
}

// Variable stores the parsed value of a variable that is set. accepts says what parse takes.
func Variable[T any](dst *T, name, accepts string, parse func(string) (T, bool)) error {
	text := Text(name)
	if text == "" {
		return nil
	}
	value, ok := parse(text)
	if !ok {
		return Bad(name, text, accepts)
	}
	*dst = value
	return nil
}

// parseIface checks the form only. Linux allows neither a slash nor a space in an interface's name.
func parseIface(text string) (string, bool) {
	if strings.Contains(text, "/") {
		_, err := netip.ParsePrefix(text)
		return text, err == nil
	}
	return text, len(strings.Fields(text)) == 1
}

func parseTimeout(text string) (time.Duration, bool) {
	d, err := time.ParseDuration(strings.ToLower(text))
	return d, err == nil && d >= 0
}

// parseFolder takes no word of a switch for a folder's name.
func parseFolder(text string) (string, bool) {
	if on, isSwitch := parseSwitch(text); isSwitch {
		return "", !on
	}
	return text, true
}

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, true
	case "0", "false", "no", "off":
		return false, true
	}
	return false, false
}
