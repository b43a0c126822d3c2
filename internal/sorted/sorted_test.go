package sorted

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAgainstAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Map[uint64]
		model := map[uint64]uint64{}
		keys := rapid.Uint64Range(0, 4*longest)
		for range rapid.IntRange(0, 8).Draw(t, "steps") {
			first, n, step := keys.Draw(t, "first"), keys.Draw(t, "n"), rapid.Uint64Range(1, 3).Draw(t, "step")
			put := rapid.Bool().Draw(t, "put")
			for key := first; key < first+n; key += step {
				if put {
					m.Put(key, key+n)
					model[key] = key + n
				} else {
					m.Delete(key)
					delete(model, key)
				}
			}
		}
		ordered := slices.Sorted(maps.Keys(model))
		var values []uint64
		for _, key := range ordered {
			values = append(values, model[key])
		}
		if got := slices.Collect(m.Values()); !slices.Equal(got, values) {
			t.Fatalf("the values are %v, want %v", got, values)
		}
		for key := uint64(0); key < 9*longest; key += 7 {
			i, _ := slices.BinarySearch(ordered, key+1)
			if found, value, ok := m.Floor(key); ok != (i > 0) || ok && (found != ordered[i-1] || value != values[i-1]) {
				t.Fatalf("Floor(%d) = %d, %d, %v", key, found, value, ok)
			}
		}
	})
}
