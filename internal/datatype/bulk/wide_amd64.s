//go:build !race

#include "textflag.h"

#define COPY256 \
	VMOVDQU64 (SI), Z16; \
	VMOVDQU64 64(SI), Z17; \
	VMOVDQU64 128(SI), Z18; \
	VMOVDQU64 192(SI), Z19; \
	VMOVDQU64 Z16, (DI); \
	VMOVDQU64 Z17, 64(DI); \
	VMOVDQU64 Z18, 128(DI); \
	VMOVDQU64 Z19, 192(DI)

// ALIGN copies the first 64 bytes, and goes on from the next cache line of DI.
#define ALIGN \
	MOVQ      dst+0(FP), DI; \
	MOVQ      src+8(FP), SI; \
	MOVQ      n+16(FP), CX; \
	VMOVDQU64 (SI), Z16; \
	VMOVDQU64 Z16, (DI); \
	MOVQ      DI, AX; \
	NEGQ      AX; \
	ANDQ      $63, AX; \
	ADDQ      AX, DI; \
	ADDQ      AX, SI; \
	SUBQ      AX, CX

// n is at least 1 KiB. The last step may copy some bytes again.
TEXT ·copyVectors(SB), NOSPLIT, $0-24
	ALIGN
	SUBQ    $256, CX
	PCALIGN $32

loop:
	COPY256
	ADDQ $256, SI
	ADDQ $256, DI
	SUBQ $256, CX
	JG   loop
	ADDQ CX, SI
	ADDQ CX, DI
	COPY256
	RET

TEXT ·copyString(SB), NOSPLIT, $0-24
	ALIGN
	REP; MOVSB
	RET
