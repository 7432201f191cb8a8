#include "textflag.h"

// FOLD512 moves acc forward by the distance of the factors in k, and adds next.
#define FOLD512(k, acc, next) \
	VPCLMULQDQ $0x00, k, acc, Z6 \
	VPCLMULQDQ $0x11, k, acc, acc \
	VPTERNLOGD $0x96, next, Z6, acc

// func fold512(state uint32, p []byte, factors *[4]uint64) uint32
TEXT ·fold512(SB), NOSPLIT, $64-44
	MOVL state+0(FP), AX
	MOVQ p_base+8(FP), SI
	MOVQ p_len+16(FP), CX
	MOVQ factors+32(FP), DX
	VBROADCASTI32X4 (DX), Z4
	VBROADCASTI32X4 16(DX), Z5

	VMOVD     AX, X0
	VPXORD    (SI), Z0, Z0
	VMOVDQU32 64(SI), Z1
	VMOVDQU32 128(SI), Z2
	VMOVDQU32 192(SI), Z3

strides:
	ADDQ $256, SI
	SUBQ $256, CX
	CMPQ CX, $256
	JB   merge
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	PREFETCHT0 2176(SI)
	PREFETCHT0 2240(SI)
	FOLD512(Z4, Z0, (SI))
	FOLD512(Z4, Z1, 64(SI))
	FOLD512(Z4, Z2, 128(SI))
	FOLD512(Z4, Z3, 192(SI))
	JMP  strides

merge:
	FOLD512(Z5, Z0, Z1)
	FOLD512(Z5, Z0, Z2)
	FOLD512(Z5, Z0, Z3)

vectors:
	TESTQ CX, CX
	JZ    reduce
	FOLD512(Z5, Z0, (SI))
	ADDQ  $64, SI
	SUBQ  $64, CX
	JMP   vectors

	// The 64 bytes that are left have the same checksum as all of the input.
reduce:
	VMOVDQU32 Z0, (SP)
	VZEROUPPER
	XORL   AX, AX
	CRC32Q (SP), AX
	CRC32Q 8(SP), AX
	CRC32Q 16(SP), AX
	CRC32Q 24(SP), AX
	CRC32Q 32(SP), AX
	CRC32Q 40(SP), AX
	CRC32Q 48(SP), AX
	CRC32Q 56(SP), AX
	MOVL   AX, ret+40(FP)
	RET

#define FOLD256(k, acc, next) \
	VPCLMULQDQ $0x00, k, acc, Y6 \
	VPCLMULQDQ $0x11, k, acc, acc \
	VPXOR      next, Y6, Y6 \
	VPXOR      Y6, acc, acc

// func fold256(state uint32, p []byte, factors *[4]uint64) uint32
TEXT ·fold256(SB), NOSPLIT, $32-44
	MOVL state+0(FP), AX
	MOVQ p_base+8(FP), SI
	MOVQ p_len+16(FP), CX
	MOVQ factors+32(FP), DX
	VBROADCASTI128 (DX), Y4
	VBROADCASTI128 16(DX), Y5

	VMOVD   AX, X0
	VPXOR   (SI), Y0, Y0
	VMOVDQU 32(SI), Y1
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3

strides:
	ADDQ $128, SI
	SUBQ $128, CX
	CMPQ CX, $128
	JB   merge
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	FOLD256(Y4, Y0, (SI))
	FOLD256(Y4, Y1, 32(SI))
	FOLD256(Y4, Y2, 64(SI))
	FOLD256(Y4, Y3, 96(SI))
	JMP  strides

merge:
	FOLD256(Y5, Y0, Y1)
	FOLD256(Y5, Y0, Y2)
	FOLD256(Y5, Y0, Y3)

vectors:
	TESTQ CX, CX
	JZ    reduce
	FOLD256(Y5, Y0, (SI))
	ADDQ  $32, SI
	SUBQ  $32, CX
	JMP   vectors

reduce:
	VMOVDQU Y0, (SP)
	VZEROUPPER
	XORL   AX, AX
	CRC32Q (SP), AX
	CRC32Q 8(SP), AX
	CRC32Q 16(SP), AX
	CRC32Q 24(SP), AX
	MOVL   AX, ret+40(FP)
	RET
