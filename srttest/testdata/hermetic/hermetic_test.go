package hermetic

import (
	"cmp"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/srtexec"
	"github.com/srtkit/srtkit/srttest"

	"hermetic/library"
)

var (
	update = flag.Bool("update", false, "rewrite the golden file")
	server = flag.String("server", "", "the address of a server on the host")
	early  = os.Getenv("READ_EARLY")
)

func TestMain(m *testing.M) {
	inside := os.Getenv("SANDBOX_RUNTIME") != ""
	switch os.Getenv("MODE") {
	case "grants":
		flag.Parse()
		srttest.Main(m, srttest.WithAllowEnv("MODE", "DATABASE"), srttest.WithSettings(srtexec.Settings{
			Filesystem: srtexec.Filesystem{AllowWrite: []string{"."}},
			Network:    srtexec.Network{AllowedDomains: []string{*server}},
		}))
	case "denies":
		srttest.Main(m, srttest.WithAllowEnv("MODE"), srttest.WithSettings(srtexec.Settings{
			Credentials: srtexec.Credentials{EnvVars: []srtexec.CredentialEnvVar{{Name: "DATABASE", Mode: "deny"}}},
		}))
	case "set-up writes":
		if inside {
			_ = os.WriteFile("early", nil, 0o644)
		}
	case "leaves early":
		if inside {
			os.Exit(0)
		}
	}
	srttest.Main(m, srttest.WithAllowEnv("MODE"))
}

func TestFineSource(t *testing.T) {
	srttest.Require(t)
	require.NotEmpty(t, os.Getenv("SANDBOX_RUNTIME"))
	require.FileExists(t, "hermetic.go")
	require.NotContains(t, os.Environ(), "DATABASE=1")
	t.Log("a log line", covered())
}

func TestFinePrivatePlaces(t *testing.T) {
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(home+"/.bashrc", nil, 0o644))
	out, err := exec.Command("git", "init", t.TempDir()).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestFineLoopback(t *testing.T) {
	s := httptest.NewServer(http.NotFoundHandler())
	response, err := http.Get(s.URL)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	s.Close()
	_, err = net.Dial("tcp", s.Listener.Addr().String())
	require.Error(t, err)
}

func TestFineSocket(t *testing.T) {
	l, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	defer l.Close()
	conn, err := net.Dial("unix", l.Addr().String())
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestFineHelperProcess(t *testing.T) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestFineLoopback$", "-test.v")
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS")
}

func TestFineSkip(t *testing.T) { t.Skip("for its own reasons") }

func Example_fine() {
	fmt.Println(covered())
	// Output: 1
}

func BenchmarkFine(b *testing.B) {
	for b.Loop() {
		covered()
	}
}

func TestGolden(t *testing.T) {
	if *update {
		require.NoError(t, os.MkdirAll("testdata", 0o755))
		require.NoError(t, os.WriteFile("testdata/a.golden", []byte("new"), 0o644))
	}
	require.FileExists(t, "testdata/a.golden")
}

func TestBuilds(t *testing.T) {
	out, err := exec.Command("go", "build", "-o", filepath.Join(t.TempDir(), "a"), ".").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func FuzzFinds(f *testing.F) {
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) { require.Empty(t, data) })
}

func TestSloppyWrite(t *testing.T) {
	t.Parallel()
	_ = os.WriteFile("stray", nil, 0o644)
}

func TestSloppyNot(t *testing.T) { t.Parallel() }

func TestSloppyDial(t *testing.T) {
	t.Run("below", func(t *testing.T) {
		response, err := http.Get("http://" + *server)
		if err == nil {
			_ = response.Body.Close()
		}
	})
}

func BenchmarkSloppy(*testing.B) { _ = os.Mkdir("stray", 0o755) }

func TestNeedsDatabase(t *testing.T) {
	t.Run("below", func(t *testing.T) {
		if os.Getenv("DATABASE") == "" {
			t.Skip()
		}
	})
}

func TestNeedsEarly(t *testing.T) {
	if early == "" {
		t.Skip()
	}
}

func TestFallsBack(t *testing.T) { t.Log(cmp.Or(os.Getenv("DATABASE"), "in memory")) }

func TestFineSetsAVariable(t *testing.T) {
	t.Setenv("DATABASE", "own")
	require.Equal(t, "own", os.Getenv("DATABASE"))
}

func TestSnapshot(t *testing.T) {
	if library.Update {
		require.NoError(t, os.WriteFile("snapshot", nil, 0o644))
	}
}

func TestReadsAKey(*testing.T) { _, _ = os.ReadFile(flag.Arg(0)) }

func TestScript(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/a.txtar", []byte("exec go version\n"), 0o644))
	testscript.Run(t, testscript.Params{Dir: dir})
}

func TestFails(t *testing.T) { t.Error("the reason") }

func TestMakesABox(t *testing.T) { srttest.New(t) }

func TestWaits(t *testing.T) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	fmt.Println("waiting")
	<-interrupted
}
