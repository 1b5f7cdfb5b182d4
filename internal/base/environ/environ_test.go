package environ

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMerge(t *testing.T) {
	for _, c := range []struct{ env, over, expected string }{
		{"A=1,B=2", "A=3", "B=2,A=3"},
		{"NODE_OPTIONS=-a", "NODE_OPTIONS=-b", "NODE_OPTIONS=-a -b"},
		{"GIT_CONFIG_COUNT=1,GIT_CONFIG_KEY_0=a", "GIT_CONFIG_COUNT=1,GIT_CONFIG_KEY_0=b", "GIT_CONFIG_KEY_0=a,GIT_CONFIG_COUNT=2,GIT_CONFIG_KEY_1=b"},
		{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_COUNT=x", "GIT_CONFIG_COUNT=x"},
	} {
		assert.Equal(t, strings.Split(c.expected, ","), Merge(strings.Split(c.env, ","), strings.Split(c.over, ",")))
	}
}

func TestIsForwarded(t *testing.T) {
	for name, expected := range map[string]bool{"PATH": true, "LC_ALL": true, "MY_NAME": true, "MY": false, "TOKEN": false} {
		assert.Equal(t, expected, IsForwarded([]string{"MY_*", "["}, name), name)
	}
}
