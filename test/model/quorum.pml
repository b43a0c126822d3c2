/*
 * Shrink under a partition: internal/membership/quorum.go and internal/communicator/recovery.go.
 *
 * The network may split in any way at any time. An agreement is one step: some ranks that have not evicted
 * each other get a verdict that lists them, or only some of them get it, and the rest vote again. Ranks
 * die before the call. Sets of ranks are bit masks.
 */
#define N 4
#define ALL ((1 << N) - 1)

#define NO_QUORUM 1       /* any survivors go on */
#define EITHER_HALF 2     /* exactly half is enough without the lowest rank */
#define SILENCE_IS_END 3  /* a lost rank counts as ended */
#define NO_CONFIRMATION 4 /* a contested verdict stands at once */

#define bit(r) (1 << (r))
#define count(s) (((s) & 1) + ((s) >> 1 & 1) + ((s) >> 2 & 1) + ((s) >> 3 & 1))
#define lowest(s) ((s) & -(s))
#define isQuorum(present, counted) (BUG == NO_QUORUM || 2 * count(present) > count(counted) || \
	2 * count(present) == count(counted) && (BUG == EITHER_HALF || (present) & lowest(counted)))

#define VOTING 0
#define CONFIRMING 1
#define GOES_ON 2
#define STOPS 3

byte dead;
byte lost[N];    /* the ranks that each has evicted on the word of a verdict */
byte stage[N];
byte verdict[N]; /* the ranks that its first verdict lists as alive */
bool split;

hidden byte r, s, voters, told, ended, round, first;
hidden byte valid;

inline subset(v) {
	v = 0;
	if :: v = v | 1 :: skip fi;
	if :: v = v | 2 :: skip fi;
	if :: v = v | 4 :: skip fi;
	if :: v = v | 8 :: skip fi
}

inline take() {
	if
	:: !isQuorum(voters, ALL & ~ended) -> stage[r] = STOPS
	:: else ->
		if
		:: round == VOTING -> verdict[r] = voters
		:: else
		fi;
		lost[r] = lost[r] | ALL & ~voters;
		stage[r] = (round == CONFIRMING || (voters | ended) == ALL || BUG == NO_CONFIRMATION -> GOES_ON : CONFIRMING)
	fi
}

active proctype job() {
	byte some, others, known;
	atomic { subset(some); dead = some; some = 0 };
	do
	:: atomic { /* some vote, and others of them hear the verdict, which knows of some deaths */
		subset(some);
		subset(others);
		subset(known);
		d_step {
			voters = some; told = others & some;
			ended = (BUG == SILENCE_IS_END -> ALL & ~voters : dead & known);
			some = 0; others = 0; known = 0;
			valid = voters != 0 && (voters & dead) == 0; first = N;
			for (r : 0 .. N - 1) {
				if
				:: voters & bit(r) ->
					first = (first == N -> r : first);
					round = stage[first];
					valid = valid && round < GOES_ON && stage[r] == round && verdict[r] == verdict[first] && (lost[r] & voters) == 0
				:: else
				fi
			};
			for (r : 0 .. N - 1) {
				if
				:: valid && told & bit(r) -> take()
				:: else
				fi
			};
			/* A verdict that lists all the living lets no side go on alone: the next one decides. */
			for (r : 0 .. N - 1) {
				for (s : 0 .. N - 1) {
					split = split || stage[r] == GOES_ON && stage[s] == GOES_ON && verdict[r] != verdict[s] &&
						(verdict[r] | dead) != ALL && (verdict[s] | dead) != ALL
				}
			};
			skip
		};
		assert(!split)
	}
	od
}
