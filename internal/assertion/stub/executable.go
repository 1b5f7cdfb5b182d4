//go:build linux && (amd64 || arm64)

package stub

import (
	"debug/elf"
	"encoding/binary"
	"runtime"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

// The constants of the assembly code.
const (
	stubSyscall = intercept.StubSyscall //nolint:unused // go_asm.h exports it
	// opNext takes the executable's ID, the number of programs run so far, and the last one's wait
	// status. It returns an exit code, or minToken or more to fork a child, which passes that to opExec.
	opNext = 0
	// opExec installs the child's streams, and returns the descriptor of an exec block.
	opExec   = 1
	minToken = 256

	loadAddress  = 0x400000
	idAddress    = loadAddress + 64 + 56 // after the ELF header and the program header
	blockAddress = 0x10000000
	maxBlockSize = 8 << 20 // above the kernel's limit for arguments and environment
	maxCodeSize  = 512
)

// getCode returns the machine code of the executable, which is position-independent.
func getCode() *[maxCodeSize]byte

// BuildExecutable returns the content of a stub executable that identifies itself as id.
func BuildExecutable(id uint32) []byte {
	const codeOffset = idAddress - loadAddress + 8
	const size = codeOffset + maxCodeSize
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
	file := struct {
		Header  elf.Header64
		Segment elf.Prog64
		ID      uint64
		Code    [maxCodeSize]byte
	}{
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
			Entry: loadAddress + codeOffset, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddress, Filesz: size, Memsz: size, Align: 1 << 16},
		uint64(id), *getCode(),
	}
	data, _ := binary.Append(nil, binary.LittleEndian, file) // Its size is fixed.
	return data
}

// encodeExecBlock returns the memory, to be mapped at blockAddress, that starts with
// four pointers: the path, argv and envp for execve, and the directory for chdir.
func encodeExecBlock(path string, call Call) []byte {
	const wordSize, headerWords = 8, 4
	wordCount := headerWords + len(call.Argv) + 1 + len(call.Env) + 1
	var text []byte
	addString := func(value string) uint64 {
		address := uint64(blockAddress + wordCount*wordSize + len(text))
		text = append(append(text, value...), 0)
		return address
	}
	argv := uint64(blockAddress + headerWords*wordSize)
	words := []uint64{addString(path), argv, argv + uint64(len(call.Argv)+1)*wordSize, addString(call.Dir)}
	for _, list := range [][]string{call.Argv, call.Env} {
		for _, value := range list {
			words = append(words, addString(value))
		}
		words = append(words, 0)
	}
	block, _ := binary.Append(nil, binary.LittleEndian, words) // Its element size is fixed.
	return append(block, text...)
}
