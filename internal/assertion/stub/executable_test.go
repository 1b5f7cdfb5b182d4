//go:build linux && (amd64 || arm64)

package stub

import (
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/policy/intercept"
)

func TestExecutableFailsWithoutGuard(t *testing.T) {
	path := t.TempDir() + "/stub"
	require.NoError(t, os.WriteFile(path, BuildExecutable(1), 0o755))
	assert.EqualError(t, exec.Command(path).Run(), "exit status 125")
}

func TestEncodeExecBlock(t *testing.T) {
	block := encodeExecBlock("/p", Call{Argv: []string{"a", ""}, Env: []string{"A=b"}, Dir: "/d"})
	words := make([]uint64, 9)
	_, err := binary.Decode(block, binary.LittleEndian, words)
	require.NoError(t, err)
	const text = blockAddress + 72
	assert.Equal(t, []uint64{text, blockAddress + 32, blockAddress + 56, text + 3, text + 6, text + 8, 0, text + 9, 0}, words)
	assert.Equal(t, "/p\x00/d\x00a\x00\x00A=b\x00", string(block[72:]))
}

func TestServerRejectsForgedRequests(t *testing.T) {
	server := &Server{Handler: func(uint32, Call, func(io.Writer)) int { return 0 }}
	for _, request := range []intercept.Request{
		{PID: os.Getpid(), Args: [6]uint64{opExec, 12345}},
		{PID: os.Getpid(), Args: [6]uint64{opNext, 0, 1}},
		{PID: os.Getpid(), Args: [6]uint64{opExec, uint64(minToken + os.Getpid())}},
		{PID: -1},
	} {
		assert.NotZero(t, server.Serve(request).Errno, request)
	}
}
