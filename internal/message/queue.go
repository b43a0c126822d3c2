package message

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/sys"
)

// An envelope is what messages and receives are matched by. A receive's may hold wildcards.
type envelope struct{ peer, tag int32 }

func (pattern envelope) matches(e envelope) bool {
	return (pattern.peer == e.peer || pattern.peer == AnySource) && (pattern.tag == e.tag || pattern.tag == AnyTag)
}

// patterns returns all that match a message, by the thread that lists each.
func (e envelope) patterns() [threads]envelope {
	return [threads]envelope{{AnySource, AnyTag}, e, {e.peer, AnyTag}, {AnySource, e.tag}}
}

// threads is the number of lists that a transfer can be in. Thread 0 is the order of arrival.
const threads = 4

type links struct{ prev, next *transfer }

type list struct{ head, tail *transfer }

func (l *list) push(t *transfer, thread int) {
	t.links[thread].prev = l.tail
	if l.tail == nil {
		l.head = t
	} else {
		l.tail.links[thread].next = t
	}
	l.tail = t
}

func (l *list) remove(t *transfer, thread int) {
	at := t.links[thread]
	if at.prev == nil {
		l.head = at.next
	} else {
		at.prev.links[thread].next = at.next
	}
	if at.next == nil {
		l.tail = at.prev
	} else {
		at.next.links[thread].prev = at.prev
	}
	t.links[thread] = links{}
}

// A queue holds either messages or receives, oldest first. The oldest is usually the one that is
// wanted, so entries are indexed only once a search has had to look further.
type queue struct {
	list
	fresh  *transfer // this one and all later ones are not indexed
	index  map[envelope]list
	length atomic.Uint32 // may be read without the lock
}

func (q *queue) add(t *transfer) {
	q.push(t, 0)
	sys.StoreRelease(&q.length, q.length.Load()+1)
	if t.queued = true; q.fresh == nil {
		q.fresh = t
	}
}

func (q *queue) take(t *transfer) {
	if q.fresh == t {
		q.fresh = t.links[0].next
	}
	q.remove(t, 0)
	sys.StoreRelease(&q.length, q.length.Load()-1)
	for thread := 1; thread <= int(t.indexed); thread++ {
		key := t.patterns()[thread]
		l := q.index[key]
		if l.remove(t, thread); l.head == nil {
			delete(q.index, key)
		} else {
			q.index[key] = l
		}
	}
	t.queued, t.indexed = false, 0
}

// catchUp lists every fresh entry in threads 1 to last.
func (q *queue) catchUp(last uint8) {
	if q.index == nil {
		q.index = map[envelope]list{}
	}
	for t := q.fresh; t != nil; t = t.links[0].next {
		for thread := 1; thread <= int(last); thread++ {
			key := t.patterns()[thread]
			l := q.index[key]
			l.push(t, thread)
			q.index[key] = l
		}
		t.indexed = last
	}
	q.fresh = nil
}

// A mailbox matches messages with receives, each in the order in which they came.
type mailbox struct{ messages, receives queue }

func (b *mailbox) isEmpty() bool { return b.messages.length.Load()|b.receives.length.Load() == 0 }

// scanLimit is how many entries a search looks at before it turns to the index.
const scanLimit = 8

// message returns the oldest message that matches a pattern, or nil.
func (b *mailbox) message(pattern envelope) *transfer {
	t := b.messages.head
	for range scanLimit {
		if t == nil || pattern.matches(t.envelope) {
			return t
		}
		t = t.links[0].next
	}
	b.messages.catchUp(threads - 1)
	return b.messages.index[pattern].head
}

// receive returns the oldest receive that matches a message, or nil.
func (b *mailbox) receive(e envelope) (oldest *transfer) {
	t := b.receives.head
	for range scanLimit {
		if t == nil || t.matches(e) {
			return t
		}
		t = t.links[0].next
	}
	b.receives.catchUp(1)
	for _, pattern := range e.patterns() {
		if t := b.receives.index[pattern].head; t != nil && (oldest == nil || t.serial < oldest.serial) {
			oldest = t
		}
	}
	return oldest
}
