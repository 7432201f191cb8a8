#include "textflag.h"

// func load(p []byte)
TEXT ·load(SB), NOSPLIT, $0-24
	MOVQ p_base+0(FP), SI
	MOVQ p_len+8(FP), CX
	ADDQ SI, CX
	ANDQ $-64, SI

lines:
	CMPQ SI, CX
	JAE  done
	PREFETCHT0 (SI)
	ADDQ $64, SI
	JMP  lines

done:
	RET
