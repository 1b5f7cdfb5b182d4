package access

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatch(t *testing.T) {
	defer ClosePool()
	for _, c := range []struct {
		script   string
		reads    bool
		expected Accesses
	}{
		{"test -r d/f && ls -l d/f && cd d", true, Accesses{}},
		{"head -c 1 d/f", true, Accesses{Read: "d/f", Opened: "d/f"}},
		{": <d/f", true, Accesses{Read: "d/f", Opened: "d/f"}},
		{": >>d/f", true, Accesses{Opened: "d/f"}},
		{"echo >>d/f", true, Accesses{Opened: "d/f", Changed: []string{"d/f"}}},
		{"ls d", true, Accesses{Read: "d"}},
		{"cat d/f; ls d", false, Accesses{}},
		{"touch d/new; rm d/new", false, Accesses{Changed: []string{"d/new"}}},
		{"mv d/f f; mv f d/f", false, Accesses{Changed: []string{"d/f"}}},
		{"chmod 400 d/f; chmod 600 d/f", false, Accesses{Changed: []string{"d/f"}}},
	} {
		t.Chdir(t.TempDir())
		require.NoError(t, os.Mkdir("d", 0o700))
		require.NoError(t, os.WriteFile("d/f", []byte("text"), 0o600))
		earlier, err := os.Open("d/f")
		require.NoError(t, err)
		w, err := Start([]Target{{"d", c.reads}})
		require.NoError(t, err)
		require.NoError(t, earlier.Close())
		require.NoError(t, exec.Command("sh", "-c", c.script).Run())
		assert.Equal(t, c.expected, w.Stop(), c.script)
	}
	_, err := Start([]Target{{Path: "missing"}})
	assert.ErrorContains(t, err, "watch missing")
}
