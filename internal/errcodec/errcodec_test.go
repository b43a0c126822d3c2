package errcodec

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/onesided/onesided/rma"
)

func TestErrorsCrossTheWire(t *testing.T) {
	if err := Decode(Encode(nil)); err != nil {
		t.Error(err)
	}
	for _, cause := range causes {
		sent := fmt.Errorf("%w and %w", cause, rma.ErrRange)
		got := Decode(Encode(sent))
		for _, other := range causes {
			if got.Error() != sent.Error() || errors.Is(got, other) != errors.Is(sent, other) {
				t.Errorf("%q became %q, which is %v: %v", sent, got, other, errors.Is(got, other))
			}
		}
	}
	got := Decode(Encode(errors.New("x" + strings.Repeat("é", maxErrorText))))
	if want := "x" + strings.Repeat("é", maxErrorText/2-1); got.Error() != want {
		t.Errorf("a long text has %d bytes, want %d", len(got.Error()), len(want))
	}
}
