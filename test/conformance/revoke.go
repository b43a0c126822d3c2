package conformance

import (
	"cmp"
	"runtime"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// revoke has one rank revoke a communicator while all ranks are blocked on it in every way.
func revoke(r *rig) {
	r.inTurn("revoker", func(revoker int) {
		d := newRig(got(r.c.Dup()), r.Options)
		ws := fill(4, func(i int) *exposure[int64] { return expose[int64](d, flavor(i%2), 1) })
		groups := []group{plain(d, 1), readWrite(d, 1)}
		home := (revoker + 1) % r.n
		mutexes := fill(2, func(i int) locker { return got(groups[i].mutex(home, 0)) })
		if r.me == revoker {
			must(mutexes[0].Lock(forever))
			must(mutexes[1].Lock(forever))
			must(ws[0].Lock(home))
			got(ws[0].GetValue(home, 0))
		}
		must(ws[2].Post([]int{revoker}))
		pending := got(comm.Irecv(d.c, []int32{0}, comm.AnySource, 1))
		r.barrier()

		blocked := map[string]func() error{
			"Recv":       func() error { return errOf(comm.Recv(d.c, []int32{0}, revoker, 0)) },
			"Probe":      func() error { return errOf(comm.Probe[int32](d.c, comm.AnySource, 0)) },
			"a request":  func() error { return pending.Wait(forever) },
			"Wait":       ws[2].Wait,
			"WaitNotify": func() error { return ws[3].WaitNotify(forever, 0, 1) },
			"Mutex.Lock": func() error { return mutexes[0].Lock(forever) },
			"RLock":      func() error { return mutexes[1].(*mutex.RWMutex).RLock(forever) },
		}
		if r.me != revoker {
			blocked["Barrier"] = d.c.Barrier
			blocked["Fence"] = func() error { return ws[1].Fence() }
			blocked["Lock"] = func() error { return cmp.Or(ws[0].Lock(home), errOf(ws[0].GetValue(home, 0))) }
		}
		var waits []func()
		for name, call := range blocked {
			waits = append(waits, spawn(func() { calls{name: call()}.refused(rma.ErrRevoked) }))
		}
		runtime.Gosched()
		r.barrier()
		if r.me == revoker {
			d.c.Revoke()
			d.c.Revoke()
		}
		for _, wait := range waits {
			wait()
		}

		commCalls(d.c, d.n).refused(rma.ErrRevoked)
		windowCalls(ws[3].Window).refused(rma.ErrRevoked)
		for _, m := range mutexes {
			mutexCalls(m).refused(rma.ErrRevoked)
		}
		equal(len(d.c.Failed()), 0, "the number of failed ranks")
		expect(got(d.c.Agree(true)), "ranks still agree")
		d.on(got(d.c.Shrink()), func(s *rig) { equal(s.total(1), r.n, "the head count after Shrink") })
		for _, w := range ws {
			w.free()
		}
		for _, g := range groups {
			must(g.free())
		}
		must(d.c.Close())
	})
}

// revokeInFlight revokes while every rank streams operations, and checks that other communicators go on.
func revokeInFlight(r *rig) {
	for _, f := range []flavor{allocated, created, dynamic} {
		r.on(got(r.c.Dup()), func(d *rig) {
			const n = 20_000
			w, other := expose[uint64](d, f, 2*n), newRig(got(d.c.Dup()), r.Options)
			src, dst, peer := words(n), make([]uint64, n), r.next()
			must(w.LockAll())
			r.barrier()
			var err error
			for round := 0; err == nil; round++ {
				err = cmp.Or(w.Accumulate(src, peer, w.at(peer, 0), rma.Sum), w.Get(dst, peer, w.at(peer, n)))
				if round == 2 && r.me == int(f)%r.n {
					d.c.Revoke()
				}
				err = cmp.Or(err, w.Flush(peer))
				runtime.Gosched()
			}
			calls{"the stream": err}.refused(rma.ErrRevoked)
			w.free()
			r.on(other.c, func(other *rig) { putAndGet(other, f) })
		})
	}
}
