package elem

import "github.com/onesided/onesided/internal/bulk"

// Copy copies min(len(dst), len(src)) bytes, which may overlap. Long copies are faster than with the
// built-in copy, and short ones cost the same.
func Copy(dst, src []byte) { bulk.Copy(dst, src) }
