//go:build !ib

package ib_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

func TestDefaultBuildNamesTheTag(t *testing.T) {
	t.Setenv("RMA_TRANSPORT", "ib")
	for _, ranks := range []int{1, 2} {
		err := comm.Local(ranks, (*comm.Comm).Barrier)
		if !errors.Is(err, rma.ErrUnsupported) || !strings.Contains(err.Error(), "-tags ib") {
			t.Errorf("on %d ranks: %v", ranks, err)
		}
	}
}
