/*
 * A mutex moves to another home: internal/lock/move.go and mutex/move.go.
 *
 * Rank 0 is the first home. Any two ranks may die at any step, during a move too. The survivors agree on
 * sets of dead ranks, and each acts on that in its own time. Grants, releases and reports take time to arrive.
 */
#define N 4
#define SERVE_EARLY 1  /* a new home serves before all ranks have reported */
#define NO_FREEZE 2    /* a rank takes a grant of the old home after its report */
#define UNHELD_CLEAN 3 /* a mutex that nobody has reported needs no repair */
#define bit(r) (1 << (r))
#define ALL ((1 << N) - 1)
#define NONE N
#define heir (agreed & 1 -> (agreed & 2 -> 2 : 1) : 0)

byte dead, deaths, agreed;
byte holders, repairers; /* as the ranks themselves see it */
bool damaged;            /* a rank has died inside, and no repair has ended since */
byte home[N];            /* that each rank uses */
byte grant[N] = NONE;    /* the sender of a grant that is on its way to a rank */
bool toRepair[N];
byte release[N] = NONE; /* the home that a rank's release is on its way to */

/* A home's state. */
byte serving = 1;
byte reported[N];
byte owner[N] = NONE;
bool dirty[N];

active [N] proctype rank() {
#define me _pid
	do
	:: atomic { deaths < 2 -> deaths++; dead = dead | bit(me); damaged = damaged || holders & bit(me);
		holders = holders & ~bit(me); grant[me] = NONE; release[me] = NONE; break }
	:: atomic { agreed != dead -> agreed = dead }

	/* The home grants a request. */
	:: atomic { !(dead & bit(home[me])) && serving & bit(home[me]) && owner[home[me]] == NONE && grant[me] == NONE && !(holders & bit(me)) ->
		owner[home[me]] = me; grant[me] = home[me]; toRepair[me] = dirty[home[me]] }
	:: atomic { grant[me] != NONE ->
		assert(holders == 0);
		assert(!damaged || toRepair[me]);
		holders = bit(me); repairers = (toRepair[me] -> bit(me) : 0); grant[me] = NONE; toRepair[me] = false }
	:: atomic { holders & bit(me) && release[me] == NONE ->
		damaged = damaged && !(repairers & bit(me)); holders = 0; repairers = 0; release[me] = home[me] }
	:: atomic { release[me] != NONE && serving & bit(release[me]) && !(dead & bit(release[me])) ->
		owner[release[me]] = NONE; dirty[release[me]] = false; release[me] = NONE }

	/* The rank stops using a home that has failed, and reports to the next. */
	:: atomic { agreed & bit(home[me]) ->
		home[me] = heir; release[me] = NONE;
		if
		:: BUG != NO_FREEZE -> grant[me] = NONE; toRepair[me] = false
		:: else
		fi;
		reported[heir] = reported[heir] | bit(me);
		if
		:: holders & bit(me) -> owner[heir] = me; dirty[heir] = repairers != 0
		:: else
		fi }

	/* As a home, it takes the mutex over, and evicts a dead owner. */
	:: atomic { home[me] == me && !(serving & bit(me)) && ((reported[me] | agreed) == ALL || BUG == SERVE_EARLY) ->
		serving = serving | bit(me); dirty[me] = dirty[me] || owner[me] == NONE && BUG != UNHELD_CLEAN }
	:: atomic { serving & bit(me) && owner[me] != NONE && dead & bit(owner[me]) -> owner[me] = NONE; dirty[me] = true }
	od
}
