#include "textflag.h"

TEXT ·Fence(SB), NOSPLIT|NOFRAME, $0-0
	MOVW $0xffff0fa0, R0 // the kernel helper __kuser_memory_barrier, right on every ARM
	B (R0)
	RET
