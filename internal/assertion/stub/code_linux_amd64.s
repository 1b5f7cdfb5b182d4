#include "go_asm.h"
#include "textflag.h"

#define SYS_mmap 9
#define SYS_rt_sigaction 13
#define SYS_fork 57
#define SYS_execve 59
#define SYS_wait4 61
#define SYS_chdir 80
#define SYS_prctl 157
#define SYS_exit_group 231
#define SYSCALL_NUMBER(number) MOVL $number, AX; SYSCALL

// func getCode() *[maxCodeSize]byte
TEXT ·getCode(SB), NOSPLIT, $0-8
	LEAQ	stubMain<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET

// stubMain never runs in this process. It is the entry point of a stub executable.
// R12 is the number of programs run, R13 the last wait status, and BX the token.
TEXT stubMain<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ	SP, R9
	SUBQ	$64, R9 // scratch memory; no signal handler can overwrite it
	XORL	R12, R12
	XORL	R13, R13

next:
	MOVL	$const_opNext, DI
	MOVL	$const_idAddress, SI
	MOVL	(SI), SI
	MOVQ	R12, DX
	MOVQ	R13, R10
	SYSCALL_NUMBER(const_stubSyscall)
	MOVQ	AX, BX
	MOVL	$const_FailureCode, DI
	TESTQ	AX, AX
	JS	exit
	MOVQ	AX, DI
	CMPQ	AX, $const_minToken
	JLT	exit

	// If SIGCHLD were ignored, wait4 would give no status.
	MOVQ	$0, 0(R9)
	MOVQ	$0, 8(R9)
	MOVQ	$0, 16(R9)
	MOVQ	$0, 24(R9)
	MOVL	$17, DI // SIGCHLD
	MOVQ	R9, SI
	XORL	DX, DX
	MOVL	$8, R10
	SYSCALL_NUMBER(SYS_rt_sigaction)

	INCQ	R12
	MOVL	$(126<<8), R13
	SYSCALL_NUMBER(SYS_fork)
	TESTQ	AX, AX
	JZ	child
	JS	next
	MOVQ	AX, DI
	MOVQ	R9, SI
	XORL	DX, DX
	XORL	R10, R10
	SYSCALL_NUMBER(SYS_wait4)
	TESTQ	AX, AX
	JS	next
	MOVL	(R9), R13
	JMP	next

child:
	MOVL	$1, DI  // PR_SET_PDEATHSIG
	MOVL	$15, SI // SIGTERM
	SYSCALL_NUMBER(SYS_prctl)
	MOVL	$const_opExec, DI
	MOVQ	BX, SI
	SYSCALL_NUMBER(const_stubSyscall)
	MOVQ	AX, R8
	MOVL	$const_blockAddress, DI
	MOVL	$const_maxBlockSize, SI
	MOVL	$1, DX     // PROT_READ
	MOVL	$0x12, R10 // MAP_PRIVATE|MAP_FIXED
	XORL	R9, R9
	SYSCALL_NUMBER(SYS_mmap)
	MOVQ	AX, BX
	TESTQ	AX, AX
	JS	failed
	MOVQ	24(BX), DI
	SYSCALL_NUMBER(SYS_chdir)
	TESTQ	AX, AX
	JS	failed
	MOVQ	0(BX), DI
	MOVQ	8(BX), SI
	MOVQ	16(BX), DX
	SYSCALL_NUMBER(SYS_execve)

failed:
	MOVL	$126, DI

exit:
	SYSCALL_NUMBER(SYS_exit_group)
	JMP	exit
