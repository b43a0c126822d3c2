package rma_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/onesided/onesided/rma"
)

func TestOpNames(t *testing.T) {
	got := fmt.Sprint(rma.Op(0), rma.Sum, rma.Prod, rma.Min, rma.Max, rma.And, rma.Or, rma.Xor, rma.LogicalAnd,
		rma.LogicalOr, rma.LogicalXor, rma.MinLoc, rma.MaxLoc, rma.Replace, rma.NoOp, rma.NoOp+1)
	if got != "Op(0) Sum Prod Min Max And Or Xor LogicalAnd LogicalOr LogicalXor MinLoc MaxLoc Replace NoOp Op(15)" {
		t.Errorf("got %s", got)
	}
}

func TestErrorLeavesOutWhatItLacks(t *testing.T) {
	for want, err := range map[string]*rma.Error{
		"comm.Barrier: closed":            {Op: "comm.Barrier", Rank: -1, Err: rma.ErrClosed},
		"comm.Send: rank 0":               {Op: "comm.Send"},
		"comm.Send: rank 9: no such rank": {Op: "comm.Send", Rank: 9, Err: rma.ErrRank},
	} {
		if err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestInvalidLayoutsAreErrRange(t *testing.T) {
	for i, l := range []rma.Layout{
		rma.Contiguous(-1), rma.Vector(1, -1, 1), rma.Strided(nil, nil), rma.Indexed([]int{1}, nil), rma.Subarray(nil, nil, nil),
	} {
		if !errors.Is(l.Err(), rma.ErrRange) || l.Count() != 0 || l.Span() != 0 {
			t.Errorf("case %d: error %v, count %d, span %d", i, l.Err(), l.Count(), l.Span())
		}
	}
	if l := (rma.Layout{}); l.Err() != nil || l.Count() != 0 {
		t.Errorf("the zero layout: error %v, count %d", l.Err(), l.Count())
	}
}
