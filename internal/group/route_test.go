package group

import (
	"slices"
	"testing"
)

func TestEarlyEventsKeepTheirOrder(t *testing.T) {
	var g earlyEvents
	var order []int
	for i := range 4 {
		if i == 2 {
			order = append(order, -1)
			g.release()
		}
		g.hold(func() { order = append(order, i) })
	}
	if !slices.Equal(order, []int{-1, 0, 1, 2, 3}) {
		t.Error(order)
	}
}
