package node

import (
	"testing"
	"time"
)

func TestAClockKeepsUpWithAFasterOne(t *testing.T) {
	var c Clock
	before := uint64(time.Now().UnixNano())
	ahead := c.Now() + uint64(time.Hour)
	c.Observe(ahead)
	c.Observe(1)
	time.Sleep(time.Millisecond)
	if ahead < before+uint64(time.Hour) || c.Now() < ahead+uint64(time.Millisecond) {
		t.Errorf("the clock reads %d, after %d and %d", c.Now(), before, ahead)
	}
}
