#include "textflag.h"

TEXT ·Fence(SB), NOSPLIT|NOFRAME, $0-0
	FENCE
	RET
