/*
 * Who is blamed for silence: internal/membership/rules.go and detector.go.
 *
 * One rank is stopped or cut off, and may come back at any time. Timeouts fire whenever a path is down.
 * No other rank may ever be evicted by one that is still part of the job.
 */
#define N 4

#define ACCUSE_ALONE 1     /* a rank without a quorum accuses */
#define NO_SETTLING 2      /* a quorum counts while paths are still coming back */
#define EVICTED_ACCUSES 3  /* a rank that is told of its eviction reports the teller as failed */
#define BELIEVE_ISOLATED 4 /* the word of an isolated rank counts */

#define bit(r) (1 << (r))
#define count(s) (((s) & 1) + ((s) >> 1 & 1) + ((s) >> 2 & 1) + ((s) >> 3 & 1))
#define lowest(s) ((s) & -(s))
#define ALL ((1 << N) - 1)
#define down(a, b) ((a) == victim && cut & bit(b) || (b) == victim && cut & bit(a))
#define alive(r) (ALL & ~lost[r])
#define inTouch(r) (alive(r) & ((r) == victim -> ~cut : (cut & bit(r) -> ~bit(victim) : ALL)))
#define hasQuorum(r) (2 * count(inTouch(r)) > count(alive(r)) || \
	2 * count(inTouch(r)) == count(alive(r)) && inTouch(r) & lowest(alive(r)))

byte victim;
byte cut;      /* the ranks that have no path to the victim */
byte isolated;
byte lost[N];
byte accused[N]; /* the losses that a rank has announced before it was isolated */
bool blamed;

inline lose(me, peer) {
	lost[me] = lost[me] | bit(peer);
	accused[me] = accused[me] | (isolated & bit(me) -> 0 : bit(peer));
	blamed = blamed || me != victim && peer != victim
}

active [N] proctype rank() {
	byte peer;
	do
	:: atomic {
		select (peer : 0 .. N - 1);
		if
		:: peer == _pid || lost[_pid] & bit(peer)
		:: else ->
			if
			:: down(_pid, peer) -> /* silence */
				if
				:: !hasQuorum(_pid) && BUG != ACCUSE_ALONE -> isolated = isolated | bit(_pid)
				:: else
				fi;
				lose(_pid, peer)
			:: !down(_pid, peer) && lost[peer] & bit(_pid) -> /* a refusal */
				if
				:: accused[peer] & bit(_pid) && BUG != EVICTED_ACCUSES -> isolated = isolated | bit(_pid)
				:: else
				fi;
				lose(_pid, peer)
			:: !down(_pid, peer) && !(lost[peer] & bit(_pid)) -> /* a notice */
				byte dead;
				select (dead : 0 .. N - 1);
				if
				:: dead != _pid && (accused[peer] & bit(dead) ||
					lost[peer] & bit(dead) && (isolated & bit(_pid) || BUG == BELIEVE_ISOLATED)) -> lose(_pid, dead)
				:: else
				fi;
				dead = 0
			fi
		fi;
		peer = 0;
		assert(!blamed)
	}
	od
}

active proctype network() {
	byte r;
	atomic { select (r : 0 .. N - 1); victim = r; cut = ALL & ~bit(victim); r = 0 };
	do
	:: cut = 0; break
	:: atomic { BUG == NO_SETTLING -> select (r : 0 .. N - 1); cut = cut & ~bit(r); r = 0 }
	od
}
