package wrapped

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/goleak"

	"github.com/srtkit/srtkit/srttest"
)

func TestMain(m *testing.M) {
	host := srttest.WithHost("api.example.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "served") }))
	wrapped := srttest.WrapMain(m, srttest.WithAllowEnv("MODE"), host)
	switch os.Getenv("MODE") {
	case "goleak":
		goleak.VerifyTestMain(wrapped)
	case "teardown":
		wrapped.Run()
		fmt.Println("teardown", srttest.IsSandboxed())
	case "unwrapped":
		m.Run()
	default:
		testscript.Main(wrapped, map[string]func(){"greet": func() { fmt.Println("sandboxed:", srttest.IsSandboxed()) }})
	}
}

func TestPasses(*testing.T) {}

func TestFails(t *testing.T) { t.Fail() }

func TestLeaks(*testing.T) { go func() { select {} }() }

func TestScript(t *testing.T) {
	dir := t.TempDir()
	os.WriteFile(dir+"/a.txtar", []byte("exec greet\nstdout 'sandboxed: true'\n"), 0o644)
	testscript.Run(t, testscript.Params{Dir: dir})
}

func TestHost(t *testing.T) {
	response, err := http.Get("https://api.example.test")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "served" {
		t.Fatalf("got %q", body)
	}
}

func TestProgram(t *testing.T) {
	tool := t.TempDir() + "/tool"
	if out, err := exec.Command("go", "build", "-cover", "-o", tool, "./cmd/tool").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if out := srttest.New(t).Run(t, tool).Combined(); out != "hello\n" {
		t.Fatalf("got %q", out)
	}
}
