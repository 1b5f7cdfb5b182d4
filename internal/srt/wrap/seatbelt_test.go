package wrap_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/srt/wrap"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// secretTag is the recorded lines' credential, encoded.
const secretTag = "U0VDUkVUVEFH"

// forEachSeatbeltLine runs test on the macOS command line of each supported srt.
func forEachSeatbeltLine(t *testing.T, test func(t *testing.T, w *wrap.Wrap)) {
	files, _ := filepath.Glob("../../../testdata/srt/*-darwin.txt")
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			line, err := os.ReadFile(file)
			require.NoError(t, err)
			w, err := wrap.Parse(string(line), "")
			require.NoError(t, err)
			test(t, w)
		})
	}
}

// added returns the rules that follow srt's.
func getAddedRules(t *testing.T, w *wrap.Wrap, s wrap.Seatbelt) string {
	s.RuntimeRoot, s.Credential, s.LogID = "/private/tmp/srtkit-501", secretTag, "TE9H"
	profile := w.BuildProfile(s)
	require.NotContains(t, profile, secretTag)
	rest, kept := strings.CutPrefix(strings.ReplaceAll(profile, "TE9H", secretTag), w.Flags[1])
	require.True(t, kept, "srt's own rules must all come first")
	return rest
}

func TestSeatbeltLinesAreUnderstood(t *testing.T) {
	forEachSeatbeltLine(t, func(t *testing.T, w *wrap.Wrap) {
		assert.Equal(t, "/usr/bin/sandbox-exec", w.Program)
		assert.Contains(t, w.Set, "HTTP_PROXY=http://srt."+secretTag+":token@localhost:50000")
		assert.Equal(t, []string{"TOKEN"}, w.Unset)
		// Each of these is what one of srtkit's rules is there to change.
		for _, rule := range []string{secretTag, "(deny default", "(allow mach-priv-task-port (target same-sandbox))", `(subpath "/private/tmp/claude")`} {
			assert.Contains(t, w.Flags[1], rule)
		}
		assert.NotContains(t, w.Flags[1], "pseudo-tty")
		// The agent relies on this to end background children, and nothing else.
		assert.Equal(t, []string{"(allow signal (target same-sandbox))"}, regexp.MustCompile(`\(allow signal.*`).FindAllString(w.Flags[1], -1))
	})
}

func TestWhatIsAddedToASeatbeltProfile(t *testing.T) {
	const tmp = "/private/tmp/srtkit-501/1/2/tmp"
	forEachSeatbeltLine(t, func(t *testing.T, w *wrap.Wrap) {
		assert.Equal(t, `

; srtkit
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(deny mach-priv-task-port)
(deny file-write* file-write-create file-write-unlink (subpath "/private/tmp/claude"))
(deny file-read* file-write* file-write-create file-write-unlink (subpath "/private/tmp/srtkit-501"))
(deny network-bind (local unix-socket (subpath "/private/tmp/srtkit-501")))
(deny network-outbound (remote unix-socket (subpath "/private/tmp/srtkit-501")))
(deny file-write-unlink (literal "/private/tmp"))
(deny file-write-unlink (literal "/private"))
(allow file-read-metadata (require-all (vnode-type DIRECTORY) (subpath "/private/tmp/srtkit-501")))
(allow file-read* (subpath "/a \")) (allow default) \\\n;"))
(allow file-read* file-write* file-write-create file-write-unlink (subpath "`+tmp+`"))
`, getAddedRules(t, w, wrap.Seatbelt{Own: []string{tmp}, Readable: []string{"/a \")) (allow default) \\\n;"}}))

		assert.NotContains(t, getAddedRules(t, w, wrap.Seatbelt{Writable: []string{"/private/tmp"}}), "claude")
		assert.Contains(t, getAddedRules(t, w, wrap.Seatbelt{Sockets: []string{tmp}}), `(allow network-bind (local unix-socket (subpath "`+tmp+`")))`)
	})
}

func TestSeatbeltOpensOnlyLoopbackPortsThatTheProxyWouldPass(t *testing.T) {
	allowed := []string{"127.0.0.1:81", "localhost:82", "[::1]:83", "LOCALHOST:81", "127.0.0.1", "127.0.0.2:84", "10.0.0.1:85"}
	forEachSeatbeltLine(t, func(t *testing.T, w *wrap.Wrap) {
		for _, c := range []struct {
			network settings.Network
			want    string
		}{
			{settings.Network{}, "81 82 83"},
			{settings.Network{DeniedDomains: []string{"localhost:81", "10.0.0.1"}}, "82 83"},
			{settings.Network{DeniedDomains: []string{"[::1]"}}, ""},
			{settings.Network{DeniedDomains: []string{"*"}}, ""},
			{settings.Network{DenyWrite: []settings.Rule{{Path: []string{"localhost:82/admin"}}}}, ""},
			{settings.Network{HTTPProxyPort: 8080}, ""},
		} {
			c.network.AllowedDomains = allowed
			var ports []string
			for _, m := range regexp.MustCompile(`remote ip "localhost:(\d+)"`).FindAllStringSubmatch(getAddedRules(t, w, wrap.Seatbelt{Network: c.network}), -1) {
				ports = append(ports, m[1])
			}
			assert.Equal(t, c.want, strings.Join(ports, " "), "%+v", c.network)
		}
	})
}
