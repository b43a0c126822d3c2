package layout

// Cursor walks the runs of a layout, in order.
type Cursor struct {
	pattern *pattern
	index   int          // of the next element
	rest    int          // elements left in the current run
	left    int          // elements left in the layout
	run     int          // the current run of an indexed pattern
	at      [MaxDims]int // the position along each dimension of a strided pattern
}

// Cursor returns a cursor at picked element number skip, which must not be negative. It takes
// O(dimensions) or O(log blocks) steps.
func (l Layout) Cursor(skip int) Cursor {
	var c Cursor
	c.seek(l, skip)
	return c
}

// seek positions a zero cursor.
func (c *Cursor) seek(l Layout, skip int) {
	if skip < 0 {
		panic("layout: negative skip")
	}
	if skip >= l.count {
		return
	}
	p := l.pattern
	c.pattern, c.left = p, l.count-skip
	switch {
	case p == nil:
		c.index, c.rest = l.start+skip, c.left
	case p.indexed():
		c.run = p.find(skip)
		r := p.runs[c.run]
		c.index, c.rest = r.start+(skip-r.first), r.n-(skip-r.first)
	case skip == 0:
		c.index, c.rest = l.start, p.block
	default:
		blocks, within := skip/p.block, skip%p.block
		c.index, c.rest = l.start+within, p.block-within
		for k, d := range p.dims {
			blocks, c.at[k] = blocks/d.count, blocks%d.count
			c.index += c.at[k] * d.stride
		}
	}
}

func (p *pattern) indexed() bool { return len(p.runs) > 0 }

// Next returns the next run of at most limit elements, and moves past it. n is 0 at the end.
func (c *Cursor) Next(limit int) (start, n int) {
	start, n = c.index, max(min(c.rest, c.left, limit), 0)
	c.advance(n)
	return start, n
}

// advance moves past n elements of the current run.
func (c *Cursor) advance(n int) {
	c.index += n
	c.rest -= n
	c.left -= n
	if c.rest > 0 || c.left == 0 {
		return
	}
	p := c.pattern
	if p.indexed() {
		c.run++
		c.index, c.rest = p.runs[c.run].start, p.runs[c.run].n
		return
	}
	c.index, c.rest = c.index-p.block, p.block
	for k, d := range p.dims {
		if c.at[k]++; c.at[k] < d.count {
			c.index += d.stride
			return
		}
		c.at[k] = 0
		c.index -= (d.count - 1) * d.stride
	}
}

// repeats reports whether the next n elements, of the current run, may be the first of several
// evenly spaced runs of n.
func (c *Cursor) repeats(n int) bool {
	return n < c.rest || c.pattern != nil && n == c.pattern.block
}

// series returns the number and spacing of the runs of n that follow, given that c.repeats(n).
func (c *Cursor) series(n int) dim {
	if n < c.rest {
		return dim{c.rest / n, n}
	}
	d := c.pattern.dims[0]
	return dim{d.count - c.at[0], d.stride}
}

// advanceSeries moves past count runs of c.series(n).
func (c *Cursor) advanceSeries(n, count int) {
	if n < c.rest {
		c.advance(n * count)
		return
	}
	c.at[0] += count - 1
	c.index += (count - 1) * c.pattern.dims[0].stride
	c.left -= (count - 1) * n
	c.advance(n)
}

// wholeRuns returns the next runs of an indexed pattern that together have at most limit elements.
// It returns none in the middle of a run.
func (c *Cursor) wholeRuns(limit int) []run {
	if c.pattern == nil || !c.pattern.indexed() || c.rest != c.pattern.runs[c.run].n {
		return nil
	}
	runs := c.pattern.runs[c.run:]
	if limit >= c.left {
		return runs
	}
	n := 0
	for runs[n].first+runs[n].n-runs[0].first <= limit {
		n++
	}
	return runs[:n]
}

// advanceRuns moves c past the result of wholeRuns, and other past as many elements of its current
// run. It returns their number.
func (c *Cursor) advanceRuns(runs []run, other *Cursor) int {
	last := runs[len(runs)-1]
	before := last.first - runs[0].first
	c.run += len(runs) - 1
	c.index, c.rest, c.left = last.start, last.n, c.left-before
	c.advance(last.n)
	other.advance(before + last.n)
	return before + last.n
}

// Cluster looks at the whole runs that come next, as far as they lie within width elements and have at
// most limit. It returns the indexes that they lie between, their elements and their number.
func (c *Cursor) Cluster(limit, width int) (first, end, n, runs int) {
	switch p := c.pattern; {
	case p == nil || c.left == 0:
	case p.indexed() && c.rest == p.runs[c.run].n:
		first, end = c.index, c.index
		for _, r := range p.runs[c.run:] {
			low, high := min(first, r.start), max(end, r.start+r.n)
			if n+r.n > limit || high-low > width {
				break
			}
			first, end, n, runs = low, high, n+r.n, runs+1
		}
	case c.rest == p.block && p.block <= width && p.dims[0].stride >= 0:
		d := p.dims[0]
		runs = min(d.count-c.at[0], limit/p.block, (width-p.block)/max(d.stride, 1)+1)
		first, end, n = c.index, c.index+(runs-1)*d.stride+p.block, runs*p.block
	}
	return first, end, n, runs
}
