//go:build linux || darwin

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestRuleFlagsAddToTheSettings(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"filed/a", "app/[id]/a", "app/i/a", "out/kept", "private/key", "private/public"} {
		u.writeFile(name, "old")
	}
	flags := []string{
		"-s", u.writeFile("s.json", `{"filesystem": {"allowWrite": ["filed"]}}`), "-allow-write", "out", "-allow-write", "app/[id]",
		"-deny-write", "out/kept", "-deny-read", "private", "-allow-read", "private/public",
	}
	const job = `for f in filed/a 'app/[id]/a' app/i/a out/new out/kept; do echo new >"$f" && echo wrote "$f"; done; grep -l old private/key private/public; true`
	assert.Equal(t, "wrote filed/a\nwrote app/[id]/a\nwrote out/new\nprivate/public\n", u.runSrtrun(append(flags, "-c", job)...).stdout)
	assert.Equal(t, "private/key\nprivate/public\n", u.runSrtrun("-c", job).stdout)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer server.Close()
	u.requireStatus(7, "curl", "-fs", server.URL)
	assert.Equal(t, "reached", u.requireSuccess("-allow-domain", server.Listener.Addr().String(), "curl", "-fs", server.URL))
	assert.Contains(t, u.requireStatus(125, "-allow-domain", "http://localhost/x", "true"), "http://localhost/x")
	assert.Contains(t, u.requireStatus(125, "-deny-read", "$HOME/x", "true"), `write "~/x"`)
}

func TestPresetsFromTheRepositorysFile(t *testing.T) {
	u := newUser(t)
	u.writeFile(".srtkit.json", `{"presets": ["workdir"]}`)
	assert.Contains(t, u.requireStatus(125, "touch", "new"), "not trusted")
	u.requireStatus(0, "-trust")
	u.requireSuccess("-preset", "git", "-c", "touch new && git add new")
	assert.FileExists(t, u.Join("new"))
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^srtrun \S+ go1\.\S+ \w+/\w+\n$`, newUser(t).requireSuccess("-version"))
}

func TestTimeout(t *testing.T) {
	u := newUser(t)
	u.requireStatus(3, "-timeout", "10m", "-c", "exit 3")
	for job, prints := range map[string]string{
		`trap 'echo asked; exit 0' TERM; sleep 600 & wait`: "asked\n",
		`trap '' TERM; sleep 600`:                          "",
	} {
		r := u.runSrtrun("-timeout", "1", "-c", job)
		assert.Equal(t, result{prints, "srtrun: the command ran for longer than -timeout 1s, and was ended\n", 124}, r)
	}
	said := u.requireStatus(124, "-timeout", "1s", "-merge", "-c", "echo draft >file; sleep 600")
	assert.FileExists(t, parseKeptPath(t, u, said)+"/file")
}

func TestDescriptorsThatTheShellPasses(t *testing.T) {
	u := newUser(t)
	shell := func(script string) result { return u.runCommand(u.newCommand("bash", "-c", script)) }
	assert.Equal(t, result{stdout: "a\nb\n"}, shell(`srtrun cat <(echo a) <(echo b)`))
	assert.Equal(t, result{stdout: "logged\n"}, shell(`srtrun -c 'echo logged >&7' 7>log && cat log`))
	assert.Equal(t, result{stdout: "1\n"}, shell(`echo A=1 >a.env; srtrun -env-file /dev/fd/5 -c 'test ! -e /dev/fd/5 && echo $A' 5<a.env`))

}

func TestUnsafeDescriptorsAreNotInherited(t *testing.T) {
	u := newUser(t)
	keep := func(file *os.File, err error) *os.File {
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	master, terminal, err := pty.Open()
	keep(master, err)
	server := httptest.NewServer(nil)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	keep(os.NewFile(uintptr(pair[0]), "far end"), err)
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])

	cmd := u.newCommand("srtrun", "-c", "for n in 3 4 5 6 7; do test ! -e /dev/fd/$n || echo $n; done")
	cmd.ExtraFiles = []*os.File{
		keep(os.Open(testenv.MakeTempDir(t))), keep(terminal, nil), keep(conn.(*net.TCPConn).File()),
		keep(os.NewFile(uintptr(pair[1]), "near end"), nil), keep(os.Open(os.DevNull)),
	}
	assert.Equal(t, result{stdout: "6\n7\n"}, u.runCommand(cmd))
}

// echoOnce answers one client, only after that has finished sending, and exits at once.
const echoOnce = `import socket
server = socket.create_server(("127.0.0.1", 8000))
print("ready", flush=True)
client, _ = server.accept()
client.sendall(client.makefile("rb").read().upper())`

func TestPublish(t *testing.T) {
	u := newUser(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := taken.Addr().String()
	_, port, _ := strings.Cut(address, ":")
	assert.Contains(t, u.requireStatus(125, "-publish", port, "true"), "address already in use")
	require.NoError(t, taken.Close())
	assert.Regexp(t, `port 80 is at 127.0.0.1:\d+\n`, u.requireStatus(3, "-publish", "0:80", "-c", "exit 3"))
	u.requireStatus(127, "-publish", "0:80", "no-such-program")

	for _, where := range [][]string{nil, {"-branch", "served"}} {
		r := u.startSrtrun(append(where, "-publish", port+":8000", "python3", "-c", echoOnce)...)
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		_, err = io.WriteString(conn, strings.Repeat("a", 1<<20))
		require.NoError(t, err)
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Equal(t, 1<<20, strings.Count(string(answer), "A"))
		require.NoError(t, conn.Close())
		assert.Zero(t, r.waitForExit(), r.stderr.String())
	}
}

func TestPublishEnforcesPolicy(t *testing.T) {
	u := newUser(t)
	server := httptest.NewServer(nil)
	defer server.Close()
	said := u.requireStatus(22, "-publish", "0:80", "-c", "touch new; curl -fs --noproxy '' "+server.URL)
	assert.Contains(t, said, "denied write "+u.Join("new"))
	assert.Contains(t, said, server.Listener.Addr().String())
}
