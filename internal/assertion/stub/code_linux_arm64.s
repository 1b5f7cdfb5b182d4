#include "go_asm.h"
#include "textflag.h"

#define SYS_chdir 49
#define SYS_exit_group 94
#define SYS_rt_sigaction 134
#define SYS_prctl 167
#define SYS_clone 220
#define SYS_execve 221
#define SYS_mmap 222
#define SYS_wait4 260
#define SYSCALL_NUMBER(number) MOVD $number, R8; SVC

// func getCode() *[maxCodeSize]byte
TEXT ·getCode(SB), NOSPLIT, $0-8
	MOVD	$stubMain<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET

// stubMain never runs in this process. It is the entry point of a stub executable.
// R12 is the number of programs run, R13 the last wait status, and R14 the token.
TEXT stubMain<>(SB), NOSPLIT|NOFRAME, $0
	SUB	$64, RSP, R9 // scratch memory; no signal handler can overwrite it
	MOVD	ZR, R12
	MOVD	ZR, R13

next:
	MOVD	$const_opNext, R0
	MOVD	$const_loadAddress, R1
	MOVWU	(const_idAddress-const_loadAddress)(R1), R1
	MOVD	R12, R2
	MOVD	R13, R3
	SYSCALL_NUMBER(const_stubSyscall)
	MOVD	R0, R14
	MOVD	$const_FailureCode, R0
	TBNZ	$63, R14, exit
	MOVD	R14, R0
	CMP	$const_minToken, R14
	BLT	exit

	// If SIGCHLD were ignored, wait4 would give no status.
	STP	(ZR, ZR), 0(R9)
	STP	(ZR, ZR), 16(R9)
	MOVD	$17, R0 // SIGCHLD
	MOVD	R9, R1
	MOVD	ZR, R2
	MOVD	$8, R3
	SYSCALL_NUMBER(SYS_rt_sigaction)

	ADD	$1, R12
	MOVD	$(126<<8), R13
	MOVD	$17, R0 // SIGCHLD
	MOVD	ZR, R1
	SYSCALL_NUMBER(SYS_clone)
	CBZ	R0, child
	TBNZ	$63, R0, next
	MOVD	R9, R1
	MOVD	ZR, R2
	MOVD	ZR, R3
	SYSCALL_NUMBER(SYS_wait4)
	TBNZ	$63, R0, next
	MOVWU	(R9), R13
	JMP	next

child:
	MOVD	$1, R0  // PR_SET_PDEATHSIG
	MOVD	$15, R1 // SIGTERM
	SYSCALL_NUMBER(SYS_prctl)
	MOVD	$const_opExec, R0
	MOVD	R14, R1
	SYSCALL_NUMBER(const_stubSyscall)
	MOVD	R0, R4
	MOVD	$const_blockAddress, R0
	MOVD	$const_maxBlockSize, R1
	MOVD	$1, R2    // PROT_READ
	MOVD	$0x12, R3 // MAP_PRIVATE|MAP_FIXED
	MOVD	ZR, R5
	SYSCALL_NUMBER(SYS_mmap)
	MOVD	R0, R14
	TBNZ	$63, R0, failed
	MOVD	24(R14), R0
	SYSCALL_NUMBER(SYS_chdir)
	TBNZ	$63, R0, failed
	MOVD	0(R14), R0
	MOVD	8(R14), R1
	MOVD	16(R14), R2
	SYSCALL_NUMBER(SYS_execve)

failed:
	MOVD	$126, R0

exit:
	SYSCALL_NUMBER(SYS_exit_group)
	JMP	exit
