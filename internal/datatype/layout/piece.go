package layout

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"
)

// A piece is a sequence of little-endian 64-bit words:
//
//	strided: formStrided, dimensions, skip, n, start, block, then count and stride of each dimension
//	indexed: formIndexed, runs, span, then start and length of each run
//	narrow:  formNarrow, runs, span, then one word for each run, with its length in the upper half
//
// One run is a strided piece with no dimensions. An indexed piece lists only its own runs.
const (
	formStrided = 1
	formIndexed = 2
	formNarrow  = 3

	wordBytes     = 8
	pairBytes     = 2 * wordBytes
	stridedHeader = 6 * wordBytes
	indexedHeader = 3 * wordBytes
)

var errPiece = errors.New("layout description is malformed, or too large for this machine")

// AppendPiece appends a piece to dst: a self-contained description of the picked elements
// [skip, skip+n), a multiple of 8 bytes long. It takes the largest n for which the piece and n*size
// bytes of data fit in room; size may be 0. If any element is left and room >= 512+size, n is at
// least 1. If n is 0, nothing is appended.
func (l Layout) AppendPiece(dst []byte, skip, size, room int) (out []byte, n int) {
	if skip < 0 || skip >= l.count || room < 0 {
		return dst, 0
	}
	block, dims := l.count, []dim(nil)
	if p := l.pattern; p != nil {
		if p.indexed() {
			return p.appendRuns(dst, skip, size, room)
		}
		block, dims = p.block, p.dims
	}
	n = fit(l.count-skip, size, room-stridedHeader-len(dims)*pairBytes)
	if n == 0 {
		return dst, 0
	}
	dst = appendWords(dst, formStrided, len(dims), skip, n, l.start, block)
	for _, d := range dims {
		dst = appendWords(dst, d.count, d.stride)
	}
	return dst, n
}

func (p *pattern) appendRuns(dst []byte, skip, size, room int) (out []byte, total int) {
	form, runBytes := formIndexed, pairBytes
	if p.span <= math.MaxInt32 {
		form, runBytes = formNarrow, wordBytes
	}
	runs := p.runs[p.find(skip):]
	room -= indexedHeader
	// The runs before the last are whole, but for what skip takes from the first.
	listed := sort.Search(len(runs), func(i int) bool {
		before := max(runs[i].first-skip, 0)
		return fit(before+1, size, room-(i+1)*runBytes) <= before
	})
	if listed == 0 {
		return dst, 0
	}
	runs = runs[:listed]
	total = fit(runs[listed-1].first+runs[listed-1].n-skip, size, room-listed*runBytes)
	dst = slices.Grow(appendWords(dst, form, listed, p.span), listed*runBytes)
	words := dst[len(dst):][:listed*runBytes]
	encodeRuns(words, runs, form)
	for _, i := range [...]int{0, listed - 1} { // only these may be cut
		r := runs[i]
		before := max(skip-r.first, 0)
		encodeRuns(words[i*runBytes:], []run{{start: r.start + before, n: min(r.n, skip+total-r.first) - before}}, form)
	}
	return dst[:len(dst)+len(words)], total
}

func encodeRuns(words []byte, runs []run, form int) {
	if form != formNarrow {
		for i, r := range runs {
			appendWords(words[i*pairBytes:][:0], r.start, r.n)
		}
		return
	}
	for i := range runs {
		binary.LittleEndian.PutUint64(words[i*wordBytes:(i+1)*wordBytes:(i+1)*wordBytes], uint64(runs[i].n)<<32|uint64(runs[i].start))
	}
}

// fit returns how many of n elements fit in room.
func fit(n, size, room int) int {
	if need, ok := mulAdd(n, size, 0); ok && need <= room {
		return n
	}
	if room <= 0 {
		return 0
	}
	return room / size
}

func appendWords(dst []byte, words ...int) []byte {
	for _, w := range words {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(w))
	}
	return dst
}

// Decoder reads pieces, reusing its storage. The zero value is ready to use.
type Decoder struct {
	pattern pattern
}

// Decode reads one piece from the front of b, which may hold anything, and returns the bytes after
// it. The piece is the picked elements [skip, skip+n) of l, with n >= 1. l is valid until the next
// call.
//
// l picks no index at or beyond l.Span(), which is the span of the sender's whole layout: a range
// check passes or fails alike for all its pieces. As l may overlap, the span does not bound n.
func (d *Decoder) Decode(b []byte) (l Layout, skip, n int, rest []byte, err error) {
	p := &d.pattern
	*p = pattern{overlap: unexamined, dims: p.dims[:0], runs: p.runs[:0]}
	r := reader{rest: b}
	switch form, entries := r.word(0), r.word(0); {
	case form == formStrided && entries <= MaxDims:
		skip, n = r.word(0), r.word(1)
		l = r.strided(p, entries)
	case form == formIndexed && entries <= len(b)/pairBytes:
		l = r.indexed(p, entries)
		n = l.count
	case form == formNarrow && entries <= len(b)/wordBytes:
		l = r.narrow(p, entries)
		n = l.count
	}
	if r.failed || n == 0 || n > l.count-skip {
		return Layout{}, 0, 0, nil, errPiece
	}
	return l, skip, n, r.rest, nil
}

// reader takes words off untrusted bytes.
type reader struct {
	rest   []byte
	failed bool
}

// word returns the next word. If there is none, or it is not in [least, MaxInt], the reader fails
// and word returns least.
func (r *reader) word(least int) int {
	if len(r.rest) >= wordBytes {
		w := binary.LittleEndian.Uint64(r.rest)
		r.rest = r.rest[wordBytes:]
		if w := int64(w); int64(least) <= w && w <= math.MaxInt {
			return int(w)
		}
	}
	r.failed = true
	return least
}

// strided reads a layout into p. On overflow it returns one that picks nothing.
func (r *reader) strided(p *pattern, dims int) Layout {
	start, block := r.word(0), r.word(1)
	for range dims {
		p.dims = append(p.dims, dim{count: r.word(2), stride: r.word(-math.MaxInt)})
	}
	back, ok := reachBack(p.dims)
	count, span, fits := measure(start, block, p.dims)
	switch {
	case !ok || !fits || back > start:
		return Layout{}
	case dims == 0:
		return Layout{count: count, start: start}
	}
	p.block, p.span = block, span
	return Layout{count, start, p}
}

// indexed reads a layout into p. On overflow, or for a run beyond the stated span, it returns one
// that picks nothing.
func (r *reader) indexed(p *pattern, runs int) Layout {
	span := r.word(0)
	p.span = span
	for range runs {
		if !p.add(r.word(0), r.word(1)) || p.span > span {
			return Layout{}
		}
	}
	return Layout{count: p.picked(), pattern: p}
}

// narrow is indexed for the narrow form.
func (r *reader) narrow(p *pattern, count int) Layout {
	if p.span = r.word(0); count*wordBytes > len(r.rest) {
		return Layout{}
	}
	runs, words, first := slices.Grow(p.runs, count)[:count], r.rest[:count*wordBytes], uint64(0)
	span, wrong := uint64(p.span), uint64(0) // its top bit shows an empty run, or one beyond the span
	for i := range runs {
		w := binary.LittleEndian.Uint64(words[i*wordBytes : (i+1)*wordBytes : (i+1)*wordBytes])
		start, n, r := w&math.MaxUint32, w>>32, &runs[i]
		r.start, r.n, r.first = int(start), int(n), int(first)
		first, wrong = first+n, wrong|(n-1)|(span-start-n)
	}
	if int64(wrong) < 0 || first > math.MaxInt {
		return Layout{}
	}
	p.runs, r.rest = runs, r.rest[len(words):]
	return Layout{count: int(first), pattern: p}
}
