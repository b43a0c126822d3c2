//go:build mips || mipsle || mips64 || mips64le

#include "textflag.h"

TEXT ·Fence(SB), NOSPLIT|NOFRAME, $0-0
	SYNC
	RET
