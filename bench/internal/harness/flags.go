package harness

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxRanks is the most ranks that a benchmark starts on one machine.
const MaxRanks = 1024

// A Parser reads a flag's value, or one item of a list.
type Parser[T any] func(text string) (T, error)

// Var defines a flag whose default is given as it would be typed.
func Var[T any](fs *flag.FlagSet, dst *T, name, initial string, parse Parser[T], usage string) {
	set := func(text string) (err error) {
		*dst, err = parse(strings.TrimSpace(text))
		return err
	}
	if initial != "" {
		if err := set(initial); err != nil {
			panic(fmt.Sprintf("default of -%s: %v", name, err))
		}
		usage += " (default " + initial + ")"
	}
	fs.Func(name, usage, set)
}

// List reads items with commas between them, and drops repeats.
func List[T comparable](item Parser[T]) Parser[[]T] {
	return func(text string) (list []T, err error) {
		for field := range strings.SplitSeq(text, ",") {
			v, err := item(strings.TrimSpace(field))
			if err != nil {
				return nil, err
			}
			if !slices.Contains(list, v) {
				list = append(list, v)
			}
		}
		return list, nil
	}
}

// Count reads a number from 1 to most.
func Count(most int) Parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("want a whole number from 1 to %d", most)
		}
		return n, nil
	}
}

// Duration reads a duration from least to an hour.
func Duration(least time.Duration) Parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil || d < least || d > time.Hour {
			return 0, fmt.Errorf("want a duration with a unit, such as 250ms, from %v to 1h", least)
		}
		return d, nil
	}
}

// OneOf reads one of some lower-case words, typed in any case.
func OneOf(words ...string) Parser[string] {
	return func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(words, text) {
			return text, nil
		}
		return "", errors.New("want one of " + strings.Join(words, ", "))
	}
}

// Pattern reads a regular expression that ignores case.
func Pattern(text string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(text); err != nil {
		return nil, err
	}
	return regexp.Compile("(?i)" + text)
}
