// Package sorted has a map that finds the nearest key, for looking up ranges of memory.
package sorted

import (
	"iter"
	"slices"
	"sort"
)

// longest bounds a page, and so what one change moves.
const longest = 512

// Map is a map in the order of its keys. The zero value is empty.
type Map[V any] struct {
	pages [][]entry[V] // none is empty
}

type entry[V any] struct {
	key   uint64
	value V
}

// locate returns the place of the last entry whose key is at most key; i is -1 if there is none.
func (m *Map[V]) locate(key uint64) (page, i int) {
	page = sort.Search(len(m.pages), func(p int) bool { return m.pages[p][0].key > key }) - 1
	if page < 0 {
		return 0, -1
	}
	entries := m.pages[page]
	return page, sort.Search(len(entries), func(i int) bool { return entries[i].key > key }) - 1
}

// Floor returns the entry with the largest key that is at most key, if there is one.
func (m *Map[V]) Floor(key uint64) (found uint64, value V, ok bool) {
	if page, i := m.locate(key); i >= 0 {
		return m.pages[page][i].key, m.pages[page][i].value, true
	}
	return 0, value, false
}

// Put sets the value of a key.
func (m *Map[V]) Put(key uint64, value V) {
	page, i := m.locate(key)
	switch {
	case len(m.pages) == 0:
		m.pages = [][]entry[V]{{{key, value}}}
	case i >= 0 && m.pages[page][i].key == key:
		m.pages[page][i].value = value
	default:
		entries := slices.Insert(m.pages[page], i+1, entry[V]{key, value})
		if m.pages[page] = entries; len(entries) > longest {
			m.pages = slices.Replace(m.pages, page, page+1, slices.Clone(entries[:longest/2]), slices.Clone(entries[longest/2:]))
		}
	}
}

// Delete removes a key, if it is there.
func (m *Map[V]) Delete(key uint64) {
	if page, i := m.locate(key); i >= 0 && m.pages[page][i].key == key {
		if m.pages[page] = slices.Delete(m.pages[page], i, i+1); len(m.pages[page]) == 0 {
			m.pages = slices.Delete(m.pages, page, page+1)
		}
	}
}

// Values returns the values, in the order of their keys.
func (m *Map[V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, entries := range m.pages {
			for _, e := range entries {
				if !yield(e.value) {
					return
				}
			}
		}
	}
}
