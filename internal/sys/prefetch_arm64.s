#include "textflag.h"

TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-24
	MOVD first+0(FP), R0
	MOVD step+8(FP), R1
	MOVD count+16(FP), R2

loop:
	PRFM (R0), PSTL1KEEP
	ADD  R1, R0
	SUBS $1, R2
	BNE  loop
	RET
