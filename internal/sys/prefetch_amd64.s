#include "textflag.h"

TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-24
	MOVQ first+0(FP), DI
	MOVQ step+8(FP), SI
	MOVQ count+16(FP), CX

loop:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x0f // PREFETCHW (DI), which the assembler lacks
	ADDQ SI, DI
	DECQ CX
	JNZ  loop
	RET
