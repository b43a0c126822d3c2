//go:build linux

package linear

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

// An event is one call on one object: a mutex, or an element of a window.
type event struct {
	Client, Object int
	Call           string
	Arg, Expected  int64
	Result         int64
	Refused        bool // a lock was not taken
	Start, End     int64

	contended bool // other calls may have made a TryLock fail
}

func model[S comparable](step func(S, event) (bool, S)) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return *new(S) },
		Step: func(state, e, _ any) (bool, any) { return step(state.(S), e.(event)) },
		Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
			objects := map[int][]porcupine.Operation{}
			for _, op := range history {
				object := op.Input.(event).Object
				objects[object] = append(objects[object], op)
			}
			return slices.Collect(maps.Values(objects))
		},
	}
}

// guarded is a mutex, and the number that it guards.
type guarded struct {
	writing      bool
	readers      int
	token, value int64
}

var mutexModel = model(func(s guarded, e event) (bool, guarded) {
	free := !s.writing && (s.readers == 0 || e.Call == "RLock" || e.Call == "TryRLock")
	if e.Refused {
		return !free || e.contended || e.Call == "Lock" || e.Call == "RLock", s
	}
	ok := true
	switch e.Call {
	case "Lock", "TryLock":
		ok, s.writing = free, true
	case "RLock", "TryRLock":
		ok, s.readers = free, s.readers+1
	case "Unlock":
		s.writing = false
	case "RUnlock":
		s.readers--
	case "Token":
		ok, s.token = e.Result > s.token, e.Result
	case "Get":
		ok = e.Result == s.value
	case "Put":
		s.value = e.Arg
	}
	return ok, s
})

var atomicModel = model(func(v int64, e event) (bool, int64) {
	switch e.Call {
	case "Accumulate":
		return true, v + e.Arg
	case "Sum":
		return e.Result == v, v + e.Arg
	case "Xor":
		return e.Result == v, v ^ e.Arg
	case "Max":
		return e.Result == v, max(v, e.Arg)
	case "Replace":
		return e.Result == v, e.Arg
	case "CompareAndSwap":
		if v == e.Expected {
			return e.Result == v, e.Arg
		}
	}
	return e.Result == v, v
})

// linearizable checks a history. A mutex that no rank holds may refuse a TryLock while another call
// on it is under way, and while its home has yet to hear that a wait was cancelled.
func linearizable(m porcupine.Model, events []event) bool {
	history := make([]porcupine.Operation, len(events))
	for i, e := range events {
		e.contended = e.Refused && strings.HasPrefix(e.Call, "Try") && slices.ContainsFunc(events, func(other event) bool {
			cancelled := other.Refused && (other.Call == "Lock" || other.Call == "RLock")
			return other.Object == e.Object && other != e && other.Start <= e.End && (other.End >= e.Start || cancelled)
		})
		history[i] = porcupine.Operation{ClientId: e.Client, Input: e, Call: e.Start, Return: e.End}
	}
	return porcupine.CheckOperations(m, history)
}

func TestModelsRefuseWrongHistories(t *testing.T) {
	for name, c := range map[string]struct {
		model  porcupine.Model
		events []event
	}{
		"two writers":           {mutexModel, []event{{Call: "Lock"}, {Call: "TryLock"}}},
		"a reader and a writer": {mutexModel, []event{{Call: "RLock"}, {Call: "RLock"}, {Call: "RUnlock"}, {Call: "Lock"}}},
		"a free mutex refuses":  {mutexModel, []event{{Call: "RLock"}, {Call: "TryRLock", Refused: true}}},
		"a token twice":         {mutexModel, []event{{Call: "Token", Result: 1}, {Call: "Token", Result: 1}}},
		"a stale read":          {mutexModel, []event{{Call: "Put", Arg: 1}, {Call: "Get"}}},
		"no repair":             {mortalModel, []event{{Call: "Lock"}, {Call: "Die"}, {Call: "Lock", Client: 1}}},
		"too many permits":      {mortalModel, []event{{Call: "Acquire", Arg: 3}, {Call: "Acquire", Client: 1, Arg: 2}}},
		"a lost update":         {atomicModel, []event{{Call: "Accumulate", Arg: 1}, {Call: "Sum", Arg: 1}}},
		"two winners":           {atomicModel, []event{{Call: "CompareAndSwap", Arg: 1}, {Call: "CompareAndSwap", Arg: 2}}},
	} {
		for i := range c.events {
			c.events[i].Start, c.events[i].End = int64(2*i), int64(2*i+1)
		}
		if !linearizable(c.model, c.events[:len(c.events)-1]) || linearizable(c.model, c.events) {
			t.Errorf("%s: the last call alone should be wrong", name)
		}
	}
}
