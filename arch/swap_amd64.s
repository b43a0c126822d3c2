//go:build !race

#include "textflag.h"

// func shuffleAVX2(dst, src *byte, n int, pattern *[16]byte)
TEXT ·shuffleAVX2(SB), NOSPLIT, $0-32
	MOVQ           dst+0(FP), DI
	MOVQ           src+8(FP), SI
	MOVQ           n+16(FP), CX
	MOVQ           pattern+24(FP), AX
	VBROADCASTI128 (AX), Y4
	CMPQ           CX, $128
	JB             rest

	PCALIGN $32

four:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3
	VPSHUFB Y4, Y0, Y0
	VPSHUFB Y4, Y1, Y1
	VPSHUFB Y4, Y2, Y2
	VPSHUFB Y4, Y3, Y3
	VMOVDQU Y0, (DI)
	VMOVDQU Y1, 32(DI)
	VMOVDQU Y2, 64(DI)
	VMOVDQU Y3, 96(DI)
	ADDQ    $128, SI
	ADDQ    $128, DI
	SUBQ    $128, CX
	CMPQ    CX, $128
	JAE     four

rest:
	TESTQ   CX, CX
	JZ      done
	VMOVDQU (SI), Y0
	VPSHUFB Y4, Y0, Y0
	VMOVDQU Y0, (DI)
	ADDQ    $32, SI
	ADDQ    $32, DI
	SUBQ    $32, CX
	JMP     rest

done:
	VZEROUPPER
	RET
