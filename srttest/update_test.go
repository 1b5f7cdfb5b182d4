//go:build linux

package srttest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
)

func TestImportChangesNothingGlobal(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	for name, declaration := range map[string]string{"own flag": `var _ = flag.Bool("update", false, "")`, "no flag": ""} {
		source := testenv.WriteFile(t, t.TempDir()+"/a_test.go", `package a
			import ("flag"; "fmt"; "os"; "strings"; "testing"; _ "github.com/srtkit/srtkit/srttest")
			var _ = printGlobals()
			func printGlobals() bool {
				fmt.Println(os.Args[1:])
				flag.VisitAll(func(f *flag.Flag) { if !strings.HasPrefix(f.Name, "test.") || strings.Contains(f.Name, "srt") { fmt.Println(f.Name) } })
				return true
			}
			`+declaration+`
			func TestA(*testing.T) { fmt.Println(flag.Lookup("update").Value.(flag.Getter).Get()) }`)
		out, err := exec.Command("go", "test", "-vet=off", "-c", "-o", source+".test", source).CombinedOutput()
		require.NoError(t, err, "%s", out)
		for args, expected := range map[string]string{"-test.paniconexit0 -update": "true", "-test.run A -update": "true", "-test.count=1": "false"} {
			out, _ = exec.Command(source+".test", strings.Fields(args)...).CombinedOutput()
			assert.Equal(t, "["+args+"]\n"+expected+"\nPASS\n", string(out), name)
		}
	}
}
