/* The memory of one lock, as in internal/lock/word.go and cell.go, and what the checker watches. */

#define N 3 /* ranks; process N is the timer of a quantum */

/*
 * The word. The version and the waiter count are not stored: all that they do is make an old look
 * at the word fail its compare-and-swap, so a change of either marks every look STALE.
 */
#define OWNER(w) ((w) & 3)
#define STATE(w) ((w) & 12)
#define FREE     0
#define HELD     4
#define OFFERED  8
#define ORPHANED 12
#define SHARED   16
#define DIRTY    32
#define WAITERS  64
#define STALE    255

#define IDLE(w)           (((w) & (12 | WAITERS)) == 0)
#define OFFERED_TO(w, r)  (((w) & (12 | SHARED | 3)) == (OFFERED | (r)))
#define ADMITS_READERS(w) (STATE(w) == FREE || ((w) & SHARED))

/* A rank's byte. ASLEEP stands for Proxied too. */
#define WANT_WRITE 1
#define WANT_READ  2
#define RESERVED   4
#define ASLEEP     8
#define WANTING    (WANT_WRITE | WANT_READ | RESERVED)

#define ACCEPTS(f, shared) ((shared) -> ((f) & WANT_READ) : (!((f) & WANT_READ) && ((f) & WANTING)))

#define SETTLED (!flags[0] && !flags[1] && !flags[2] && (IDLE(word) || STATE(word) == ORPHANED))

#define WRITE  0
#define READ   1
#define REPAIR 2

byte word;
byte flags[N];
byte readers[N];

/* Each process's place in the protocol, its last look at the word, and whether it has been woken. */
mtype pc[N + 1];
byte look[N + 1] = STALE;
bool woken[N + 1];

/* Each process's variables. */
byte modes[N + 1];
byte cursor[N + 1];   /* the rank that a loop or an offer concerns */
bool sharing[N + 1];  /* that offer is to a reader */
mtype thens[N + 1];   /* where it goes after Help */
mtype retries[N + 1]; /* where it goes if its swap fails */

/* These only watch. */
byte died;     /* the dead rank plus one, or 0 */
bool damaged;  /* a writer died inside, and nobody has repaired since */
byte writers;  /* inside */
byte inside;   /* readers inside */
bool queued;   /* rank 0 has enqueued itself; where the ranks are alike, it stands for all */
byte passed;   /* one bit for each rank that has had a turn since */

/* With a stale look, these steps only read until a swap fails. Skipping them saves states. */
inline spoil(p) {
	look[p] = STALE;
	if
	:: p != me && (pc[p] == Scan || pc[p] == Pass || pc[p] == Take && BUG != TAKE_BY_STORE) ->
		pc[p] = retries[p]; retries[p] = 0; cursor[p] = 0; sharing[p] = false;
		thens[p] = (pc[p] == Step -> 0 : thens[p])
	:: else
	fi
}

inline spoilLooks() { spoil(0); spoil(1); spoil(2); spoil(N) }

/* next is a successful compare-and-swap to word.next: it begins a new version. */
inline next(w) { word = (w); spoilLooks() }

/* wake is Cell.wake. A message that comes later can only wake a rank once more than this. */
inline wake(r) { woken[r] = (flags[r] & ASLEEP) != 0 }

inline forgetQueue() { queued = false; passed = 0 }

inline countTurn(r) {
	if
	:: r == 0 && STATE(word) == HELD -> forgetQueue()
	:: r != 0 && queued ->
		assert(!(passed & (1 << r))); /* bounded bypass */
		passed = passed | (1 << r)
	:: else
	fi
}
