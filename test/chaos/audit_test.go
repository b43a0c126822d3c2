//go:build chaos

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
)

// values returns what the ranks reported with a word.
func (r *round) values(word string, ranks ...int) (all [][]int64) {
	for rank, p := range r.processes {
		if p == nil || ranks != nil && !slices.Contains(ranks, rank) {
			continue
		}
		for _, said := range p.reports {
			if said.Word == word {
				all = append(all, said.Values)
			}
		}
	}
	return all
}

func (r *round) killed(rank int) bool {
	return r.processes[rank].ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

func (r *round) audit() error {
	switch {
	case r.Harmless:
		return errors.Join(r.auditEndings(), r.auditData(0), r.auditSides())
	case r.Brief != 0:
		return errors.Join(r.auditEndings(), r.auditData(len(r.struck())), r.auditSides())
	}
	return errors.Join(r.auditEndings(), r.auditData(len(r.doomed())), r.auditSides(), r.auditRepairs())
}

func (r *round) auditEndings() error {
	for rank, p := range r.processes[:len(r.Hosts)] {
		dies := rank == r.FirstVictim || rank == r.Heir || rank == r.Victim && (r.Fault == kill || r.Fault == stop && slices.ContainsFunc(r.survivors(), r.shares))
		struck := slices.Contains(r.struck(), rank) && !r.Harmless
		switch {
		case r.Brief != 0 && struck && r.killed(rank) && r.Layout != loopback && r.Layout != ownHosts:
		case r.Brief == 0 && struck && r.Aborts && !dies && p.ProcessState.ExitCode() == abortStatus:
		case (dies && r.Brief == 0) != r.killed(rank), !r.killed(rank) && !p.ProcessState.Success():
			return fmt.Errorf("rank %d ended with %v", rank, p.ProcessState)
		}
	}
	return nil
}

// auditData checks the updates. Each lost rank may have made one of each kind that it never reported.
func (r *round) auditData(lost int) error {
	var errs []error
	totals := r.values(saysTotals)
	if len(totals) == 0 {
		return errors.New("the keeper reported no totals")
	}
	for i, word := range []string{saysCount, saysTicket, saysEpoch} {
		updates := r.values(word)
		if err := auditSeries(updates); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", word, err))
		} else if len(totals) > 0 {
			errs = append(errs, auditTotal(word, totals[0][i], len(updates), lost))
		}
	}
	if len(totals) > 0 {
		done := len(r.values(saysAccumulated))
		errs = append(errs, auditTotal("the least element", totals[0][3], done, lost), auditTotal("the greatest element", totals[0][4], done, lost))
	}
	return errors.Join(errs...)
}

// auditSeries checks that no two updates made the same value, and that tokens grow with the values.
func auditSeries(updates [][]int64) error {
	slices.SortFunc(updates, func(a, b []int64) int { return cmp.Compare(a[0], b[0]) })
	for i := 1; i < len(updates); i++ {
		for field, v := range updates[i] {
			if v <= updates[i-1][field] {
				return fmt.Errorf("the updates %v and %v were both completed", updates[i-1], updates[i])
			}
		}
	}
	return nil
}

func auditTotal(name string, total int64, completed, lost int) error {
	if total < int64(completed) || total > int64(completed+lost) {
		return fmt.Errorf("%s is %d after %d completed updates and %d lost ranks", name, total, completed, lost)
	}
	return nil
}

// auditSides checks that no healthy rank was blamed, and that no other side went on.
func (r *round) auditSides() error {
	healthy := r.survivors()
	if r.Harmless {
		healthy = r.all()
	}
	sides := r.values(saysSide, healthy...)
	if len(sides) != len(healthy) {
		return fmt.Errorf("the healthy ranks %v shrank to %v", healthy, sides)
	}
	return auditSides(healthy, r.Brief == 0, sides[0], r.values(saysSide))
}

// auditSides takes a healthy rank's side, and all that were reported. exact says that the others must be lost.
func auditSides(healthy []int, exact bool, want []int64, sides [][]int64) error {
	for _, rank := range healthy {
		if !slices.Contains(want, int64(rank)) || exact && len(want) != len(healthy) {
			return fmt.Errorf("the healthy ranks %v shrank to %v", healthy, want)
		}
	}
	for _, side := range sides {
		if len(side) > 0 && !slices.Equal(side, want) {
			return fmt.Errorf("both %v and %v went on", want, side)
		}
	}
	return nil
}

func (r *round) auditRepairs() error {
	repairs, want := fmt.Sprint(r.values(saysRepaired)), ""
	switch cached := r.Keyed || r.Quantum != 0 && r.Layout != oneHost; {
	case r.Target == writing, r.Target == repairing:
		want = fmt.Sprintf("[[%d]]", r.Victim)
		for _, rank := range r.struck() { // the home cannot know which member of a lost cohort had the mutex
			if r.Quantum != 0 && r.shares(rank) && repairs == fmt.Sprintf("[[%d]]", rank) {
				want = repairs
			}
		}
	case len(r.struck()) > 1: // the victim's neighbour may have been anywhere
	case cached, r.Target == "home": // the victim may have had the mutex between its holds, or may seem to
	case r.Target == reading, r.Target == inEpoch, r.Target == accumulating && r.Fault == kill:
		want = "[]"
	case r.Target == "waiter" && r.Layout == oneHost:
		want = "[]"
	}
	if want != "" && repairs != want {
		return fmt.Errorf("the repairs were for %s, want %s", repairs, want)
	}
	return nil
}

// count adds the round to the summary.
func (r *round) count(counts map[string]int) {
	for _, name := range []string{"rounds", "fault " + r.Fault, "target " + r.Target, "layout " + r.Layout} {
		counts[name]++
	}
	if r.Brief != 0 {
		counts["brief"]++
	}
	if r.Heir != nobody {
		counts["second deaths"]++
	}
	if r.Harmless {
		counts["harmless"]++
	}
	counts["repairs"] += len(r.values(saysRepaired))
	for _, word := range []string{saysCount, saysTicket, saysEpoch, saysAccumulated} {
		counts["updates"] += len(r.values(word))
	}
}

func TestAuditFindsPlantedFaults(t *testing.T) {
	for name, err := range map[string]error{
		"two holders":         auditSeries([][]int64{{2, 5}, {1, 3}, {2, 4}}),
		"a token that shrank": auditSeries([][]int64{{2, 3}, {1, 4}}),
		"a false blame":       auditSides([]int{0, 1, 2}, false, []int64{0, 1}, nil),
		"a split brain":       auditSides([]int{0, 1}, true, []int64{0, 1}, [][]int64{{0, 1}, {2}}),
		"a lost update":       auditTotal("count", 9, 10, 1),
		"an update twice":     auditTotal("count", 12, 10, 1),
	} {
		if err == nil {
			t.Errorf("%s passes", name)
		}
	}
}
