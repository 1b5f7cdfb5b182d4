//go:build linux

package srtexec_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/srtkit/srtkit/internal/testutil/testenv"
	"github.com/srtkit/srtkit/srtexec"
)

// The bwrap here is the real one, but lacks --disable-userns, as Ubuntu 22.04's does.
func TestUserNamespacesAreDeniedUnderOldBwrap(t *testing.T) {
	if !runIsolated(t) {
		return
	}
	bwrap, err := exec.LookPath("bwrap")
	require.NoError(t, err)
	testenv.WriteScript(t, makePathWithout(t, "bwrap")+"/bwrap", `#!/bin/sh
		case " $* " in *" --help "*) echo usage; exit ;; *" --disable-userns "*) exit 1 ;; esac
		exec `+bwrap+` "$@"`)
	for _, isAllowed := range []bool{false, true} {
		f := newIsolatedFixture(t, srtexec.Settings{AllowNestedUserNamespaces: isAllowed, Network: srtexec.Network{AllowAllUnixSockets: true}})
		requireSuccess(t, f.newCommand("/bin/sh", "-c", "/bin/true & wait $!"))
		assert.Equal(t, isAllowed, f.newCommand("/usr/bin/unshare", "-U", "/bin/true").Run() == nil)
	}
}
