package win

const (
	MostAsked  = mostAsked
	MaxElement = maxElement
	CacheLine  = cacheLine
)

// SteadyLink returns a link whose backstop never fires, so that only calls send its batches.
func (w *Window) SteadyLink(rank int) *link {
	w.endpoints[rank].mapped()
	l := w.endpoints[rank].link()
	l.armed = true
	return l
}

func (l *link) Sent() (messages, asked uint64) { return l.pushes, l.asked.Load() }
func (l *link) Unanswered() uint64             { return l.asked.Load() - l.answered.Load() }
func (l *link) BatchSize() int                 { return len(l.batch) }

func (w *Window) SetLastDisp(disp uint64) { w.regions.lastDisp = disp }
func (w *Window) LockContended() bool     { return w.head.cell.Contended() }
func (w *Window) SleepsOn(slot int) bool  { return w.head.counts[slot].Load()&wanted != 0 }
