package elem

// Copy copies min(len(dst), len(src)) bytes, which may overlap.
func Copy(dst, src []byte) { copy(dst, src) }
