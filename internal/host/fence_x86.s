//go:build amd64 || 386

#include "textflag.h"

TEXT ·Fence(SB), NOSPLIT|NOFRAME, $0-0
	LOCK // cheaper than MFENCE, and as strong for ordinary memory
	ORL $0, 0(SP)
	RET
