/*
 * The protocol of internal/lock, for three ranks that lock, try, cancel and recover without end.
 * Each step is one access to the lock's memory. docs/mutex.md maps the steps to the code, and
 * tools/check-model runs the checks. These switches are 0 or 1:
 *
 *   DEATH    any one rank dies, at any step; with TWIN, rank 0
 *   QUANTUM  rank 1 reserves and parks the lock
 *   TWIN     process 2 is a second goroutine of rank 1, which seizes the lock but never waits
 *   EPOCH    an epoch lock: a dead holder is skipped, and readers may bypass
 *   WRAP     a waiter may wrap the count
 *   BYPASS   count how often a waiter is passed; not with WRAP, which lifts that bound
 *
 * READERS and WRITERS have a bit for each rank that reads, or writes. BUG plants one of the mistakes
 * below, to show that the checks can fail.
 *
 * Inside a d_step, an if takes its first open branch, as a switch does in Go.
 */

#define TAKE_BY_STORE    1 /* FastAcquire does not compare */
#define SKIP_READERS     2 /* FastAcquire does not look for readers */
#define CANCEL_KEEPS     3 /* Cancel does not pass an offer on */
#define SLEEP_AT_ONCE    4 /* no Step follows Sleep */
#define NO_ALARM         5 /* Evict wakes nobody */
#define SCAN_FROM_ONE    6 /* the ring does not start after the owner */
#define ORPHAN_IS_PASSED 7 /* a dead holder's mutex is handed on unrepaired */

mtype = {
	Idle, Keep, CountWaiter, Step, StepReaders, Take, Withdraw, Blocked, Cancel,
	Enter, EnterCheck, Leave, LeaveCheck, Bypass, BypassSwap,
	Inside, Release, Scan, Pass, Help, HelpOffer, Park, ParkCheck,
	Evict, EvictCount, EvictReaders, EvictHolder, Alarm, AlarmWake, AdoptReaders, AdoptSwap, Dead
};

#include "cell.pml"

#define mode   modes[me]
#define at     cursor[me]
#define shared sharing[me]
#define then   thens[me]
#define retry  retries[me]

#define IS_TWIN (TWIN && me == 2)
#define rank    (IS_TWIN -> 1 : me)

#define AT(step)  (pc[me] == step)
#define WRITER    (AT(Idle) && (WRITERS & (1 << me)) && !IS_TWIN)
#define READER    (AT(Idle) && (READERS & (1 << me)))
#define CURRENT   (look[me] == word)
#define REFUSED   ((word & DIRTY) && (mode != REPAIR || STATE(word) == ORPHANED))
#define RESTS(p)  (pc[p] == Idle || pc[p] == Dead || pc[p] == Blocked && !woken[p])

/* The first rank from r on whose count of readers can be other than zero, or N. */
#define OTHERS        (READERS & ~(1 << me))
#define COUNTED(r, k) ((r) <= k && (OTHERS & (1 << k)))
#define READER_FROM(r) (COUNTED(r, 0) -> 0 : (COUNTED(r, 1) -> 1 : (COUNTED(r, 2) -> 2 : N)))

/* go ends a step, and forgets what the next does not need. */
inline go(to) {
	pc[me] = to; look[me] = STALE; at = 0; shared = false; retry = 0;
	mode = (AT(Idle) -> WRITE : mode);
	then = (AT(Idle) || AT(Step) || AT(Inside) || AT(Alarm) -> 0 : then)
}

/* call goes to a step whose work ends in Help, which continues at back. */
inline call(step, back) { then = back; go(step) }

inline beginScan(owner, onFailure) {
	at = (BUG == SCAN_FROM_ONE -> 1 : (owner + 1) % N);
	pc[me] = Scan; retry = onFailure; shared = false
}

inline beginPass(onFailure) { look[me] = word; beginScan(OWNER(word), onFailure) }

/* countReaders goes on with hasReaders at the step loop, from rank r, or to done if it is through. */
inline countReaders(r, loop, done) {
	at = READER_FROM(r);
	pc[me] = (at == N -> done : loop);
	at = at % N
}

inline pause() { go(((flags[me] & ASLEEP) -> Blocked : Step)) }

inline grant() {
	assert(writers == 0 && (mode == READ || inside == 0)); /* exclusion */
	assert(!damaged || (word & DIRTY));                    /* only a repair sees damaged data */
	if
	:: mode == READ -> inside++
	:: else -> writers++
	fi
}

inline take() { word = (word & WAITERS) | HELD | rank; countTurn(rank) }

inline keep(r) {
	countReaders(r, Keep, Inside);
	if
	:: AT(Inside) -> grant()
	:: else
	fi
}

inline enqueue(want) {
	if
	:: flags[me] = flags[me] | want
	:: flags[me] = flags[me] | want | ASLEEP
	fi;
	pc[me] = CountWaiter
}

inline countWaiter() {
	spoilLooks();
	if
	:: word = word | WAITERS
	:: WRAP && (word & WAITERS) -> word = word & ~WAITERS
	fi
}

inline withdraw() {
	flags[me] = flags[me] & RESERVED; woken[me] = false;
	if
	:: me == 0 -> forgetQueue()
	:: else
	fi
}

inline help() {
	if
	:: STATE(word) == OFFERED -> look[me] = word; at = OWNER(word); shared = (word & SHARED) != 0; pc[me] = HelpOffer
	:: STATE(word) == FREE && (word & WAITERS) -> beginPass(Help)
	:: else -> go(then)
	fi
}

proctype process(byte me) {
	do
	/*
	 * The calls that do not wait. Try and TryHard are loops of the first four of these; the model
	 * takes them in any order, and may give up or enqueue after each. A load, and a swap that
	 * succeeds with no access between them, are one step.
	 */
	:: d_step { WRITER && (IDLE(word) || OFFERED_TO(word, me)) -> /* FastAcquire */
		if
		:: BUG == TAKE_BY_STORE -> pc[me] = Take
		:: else -> take(); keep((BUG == SKIP_READERS -> N : 0))
		fi }
	/* The twin's look at the byte may come before the other goroutine sets it, but then so must its count. */
	:: d_step { IS_TWIN && AT(Idle) && (IDLE(word) || OFFERED_TO(word, 1) && (flags[1] == RESERVED || pc[1] == CountWaiter)) ->
		take(); keep(0) }
	:: d_step { READER && ADMITS_READERS(word) -> mode = READ; call(Enter, Idle) }
	:: d_step { AT(Idle) && me < N -> then = Idle; help() }
	:: d_step { AT(Idle) && (flags[1] & RESERVED) -> flags[1] = flags[1] & ~RESERVED; call(Help, Idle) } /* Expire */
	:: d_step { AT(Keep) ->
		if
		:: readers[at] -> call(Release, Idle)
		:: else -> keep(at + 1)
		fi }

	/* Waiting. */
	:: atomic { WRITER -> enqueue(WANT_WRITE) }
	:: atomic { READER -> mode = READ; enqueue(WANT_READ) }
	:: atomic { WRITER && died && !EPOCH -> mode = REPAIR; enqueue(WANT_WRITE) }
	:: atomic { AT(CountWaiter) ->
		countWaiter();
		if
		:: word & WAITERS -> queued = queued || me == 0 && BYPASS; pc[me] = Step
		:: else
		fi }
	:: d_step { AT(Step) ->
		woken[me] = false;
		if
		:: REFUSED -> call(Cancel, Idle)
		:: mode == READ && ADMITS_READERS(word) -> call(Enter, Step)
		:: mode != READ && OFFERED_TO(word, me) -> look[me] = word; retry = Step; countReaders(0, StepReaders, Take)
		:: STATE(word) == FREE || STATE(word) == OFFERED && OWNER(word) == me -> then = Step; beginPass(Step)
		:: else -> pause()
		fi }
	:: d_step { AT(StepReaders) ->
		if
		:: readers[at] -> pause()
		:: else -> countReaders(at + 1, StepReaders, Take)
		fi }
	:: d_step { AT(Take) ->
		if
		:: CURRENT || BUG == TAKE_BY_STORE -> take(); mode = WRITE; grant(); go(Withdraw)
		:: else -> go(Step)
		fi }
	:: d_step { AT(Withdraw) -> withdraw(); go(Inside) }
	:: d_step { AT(Step) && !(flags[me] & ASLEEP) -> /* Sleep */
		flags[me] = flags[me] | ASLEEP;
		go((BUG == SLEEP_AT_ONCE -> Blocked : Step)) }
	:: d_step { AT(Blocked) -> woken[me] = false; go(Step) } /* with or without cause */
	:: d_step { AT(Cancel) || AT(Step) ->                    /* the second is a context that ends */
		then = (AT(Step) -> Idle : then);
		mode = (then == Idle -> WRITE : mode);
		withdraw();
		go((BUG != CANCEL_KEEPS -> Help : then)) }

	/* Readers. */
	:: d_step { AT(Enter) -> readers[me]++; go(EnterCheck) }
	:: d_step { AT(EnterCheck) ->
		if
		:: ADMITS_READERS(word) && then == Step -> grant(); call(Cancel, Inside)
		:: ADMITS_READERS(word) -> grant(); go(Inside)
		:: else -> go(Leave)
		fi }
	:: d_step { AT(Leave) || AT(Inside) && mode == READ ->
		if
		:: AT(Inside) -> inside--; then = Idle
		:: else
		fi;
		readers[me]--;
		mode = (then == Idle -> WRITE : mode);
		go(LeaveCheck) }
	:: d_step { AT(LeaveCheck) -> go((STATE(word) == OFFERED -> Help : then)) }
	:: d_step { AT(Step) && EPOCH && mode == READ -> readers[me]++; call(Bypass, Step) }
	:: d_step { AT(Bypass) ->
		if
		:: STATE(word) == OFFERED -> look[me] = word; pc[me] = BypassSwap
		:: else -> go(Leave)
		fi }
	:: d_step { AT(BypassSwap) ->
		if
		:: CURRENT -> next(word); grant(); call(Cancel, Inside)
		:: else -> go(Leave)
		fi }

	/* Unlocking. A loop that only swaps until it succeeds is one step. */
	:: atomic { AT(Inside) && mode == WRITE ->
		writers--;
		if
		:: damaged = false; then = Idle; beginPass(Release)
		:: !(word & (WAITERS | DIRTY)) -> word = OWNER(word); go(Idle)                     /* Drop */
		:: word & DIRTY -> next((word & WAITERS) | ORPHANED | DIRTY | (died - 1)); go(Alarm) /* Abandon */
		:: QUANTUM && rank == 1 && !(word & DIRTY) ->                                      /* Reserve */
			flags[1] = flags[1] | RESERVED;
			if
			:: go(Park)
			:: call(Release, Idle)
			fi
		fi }
	:: d_step { AT(Release) -> beginPass(Release) }
	:: d_step { AT(Scan) ->
		if
		:: flags[at] & WANTING -> shared = (flags[at] & WANT_READ) != 0; pc[me] = Pass
		:: at == (BUG == SCAN_FROM_ONE -> 0 : OWNER(look[me])) -> at = N; pc[me] = Pass
		:: else -> at = (at + 1) % N
		fi }
	:: d_step { AT(Pass) ->
		if
		:: CURRENT && at == N -> next(OWNER(word)); go(Help)
		:: CURRENT && shared -> next(OFFERED | SHARED | WAITERS | at); countTurn(at); go(Help)
		:: CURRENT -> next(OFFERED | WAITERS | at); go(Help)
		:: else -> go(retry)
		fi }
	:: d_step { AT(Help) -> help() }
	:: d_step { AT(HelpOffer) ->
		if
		:: ACCEPTS(flags[at], shared) -> wake(at); go(then)
		:: look[me] == STALE -> go(Help)
		:: else -> beginScan(at, Help)
		fi }
	:: d_step { AT(Park) -> next((word & WAITERS) | OFFERED | 1); passed = passed & ~(1 << 1); go(ParkCheck) }
	:: d_step { AT(ParkCheck) -> call((flags[1] == RESERVED -> Idle : Help), Idle) }

	/* Death. The process goes on as the home's server, which evicts the rank. */
	:: d_step { DEATH && !died && me < (TWIN -> 1 : N) ->
		died = me + 1;
		if
		:: (AT(Inside) || AT(Withdraw)) && mode != READ -> writers--; damaged = !EPOCH
		:: AT(Inside) || then == Inside -> inside--
		:: else
		fi;
		woken[me] = false; mode = WRITE;
		call((flags[me] -> Evict : EvictReaders), Alarm) }
	:: d_step { AT(Evict) -> flags[me] = 0; withdraw(); go(EvictCount) }
	:: atomic { AT(EvictCount) ->
		countWaiter();
		if
		:: word & WAITERS -> go(EvictReaders)
		:: else
		fi }
	:: d_step { AT(EvictReaders) -> readers[me] = 0; go(EvictHolder) }
	:: d_step { AT(EvictHolder) ->
		if
		:: STATE(word) != HELD || OWNER(word) != me -> go(Help)
		:: EPOCH || BUG == ORPHAN_IS_PASSED -> beginPass(EvictHolder)
		:: else -> next((word & WAITERS) | ORPHANED | DIRTY | me); go(Help)
		fi }
	:: d_step { AT(Alarm) -> go(((word & DIRTY) && BUG != NO_ALARM -> AlarmWake : (died == me + 1 -> Dead : Idle))) }
	:: d_step { AT(AlarmWake) ->
		wake(at);
		if
		:: at == N - 1 -> go((died == me + 1 -> Dead : Idle))
		:: else -> at++
		fi }

	/* Repair. If Adopt fails, Recover starts again, as a new call does. */
	:: d_step { WRITER && STATE(word) == ORPHANED -> look[me] = word; countReaders(0, AdoptReaders, AdoptSwap) }
	:: d_step { AT(AdoptReaders) ->
		if
		:: readers[at] -> go(Idle)
		:: else -> countReaders(at + 1, AdoptReaders, AdoptSwap)
		fi }
	:: d_step { AT(AdoptSwap) ->
		if
		:: CURRENT -> next((word & WAITERS) | HELD | DIRTY | me); passed = 0; grant(); go(Inside)
		:: else -> go(Idle)
		fi }
	od
}

init {
	atomic {
		pc[0] = Idle; pc[1] = Idle; pc[2] = Idle; pc[N] = Idle;
		run process(0); run process(1); run process(2); run process(N)
	}
	/* No lost wake-up: when nobody has a step to take, nobody waits, and the lock can be had. */
	atomic {
		RESTS(0) && RESTS(1) && RESTS(2) && RESTS(N) && !(flags[1] & RESERVED) && !SETTLED ->
		assert(SETTLED)
	}
}
