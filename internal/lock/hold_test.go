package lock

import "testing"

func TestAHoldEndsOnce(t *testing.T) {
	for name, end := range map[string]func(*script, Hold) bool{
		"DropHold": func(s *script, h Hold) bool { return s.DropHold(1, h) },
		"ParkHold": func(s *script, h Hold) bool { return s.ParkHold(1, h) },
		"Claim":    func(s *script, h Hold) bool { return s.Claim(1, h) && s.Drop(1) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 2)
			old := s.FastAcquire(1)
			is(s, s.Lasts(1, old) && s.HeldBy(1), true)
			is(s, s.Lasts(0, old) || s.HeldBy(0), false)
			is(s, end(s, old|0xfe), true)
			s.isIdle()

			next := s.FastAcquire(1)
			is(s, s.Lasts(1, old) || end(s, old), false)
			is(s, s.Lasts(1, next), true)
		})
	}
}

func TestAHoldOutlastsAWaiter(t *testing.T) {
	s := newScript(t, 2)
	h := s.FastAcquire(0)
	s.wait(Write, 1)
	is(s, s.DropHold(0, h), false)
	is(s, s.Claim(0, h), true)
	s.Release(0)
	is(s, s.Step(1, Write), Granted)
}

func TestFastAcquireLeavesAnOfferToAWaiterOfItsRank(t *testing.T) {
	s := newScript(t, 2)
	h := s.FastAcquire(0)
	s.wait(Write, 0, 1)
	s.Reserve(0)
	is(s, s.ParkHold(0, h), true)
	s.woke(0)
	is(s, s.FastAcquire(0), 0)
	is(s, s.Step(0, Write), Granted)
}

func TestEarlyWaitersAreWokenOnceAhead(t *testing.T) {
	s := newScript(t, 8)
	s.FastAcquire(5)
	for _, rank := range []int{6, 0, 1, 2, 3} {
		s.Enqueue(rank, Write, Asleep|Early)
	}
	is(s, s.Far(2, 2), true)
	is(s, s.Far(2, 3), false)
	is(s, s.Far(6, 0), false)
	s.WakeEarly()
	s.woke(6, 0, 1)
	s.Release(5)
	s.woke(6)
	s.WakeEarly()
	s.woke(2)
}
