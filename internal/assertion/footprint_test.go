//go:build linux

package assertion

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/srtkit/srtkit/internal/assertion/snapshot"
	"github.com/srtkit/srtkit/srtexec/settings"
)

func TestDescribeRun(t *testing.T) {
	l := normalizer{
		root:         "/box",
		before:       snapshot.New(map[string]snapshot.Entry{".": {}, "work": {}, "work/in": {}, "work/old": {}, "7": {}, "7/secret-X": {}}),
		after:        snapshot.New(map[string]snapshot.Entry{".": {}, "work": {}, "work/in": {}, "work/out": {}, "work/a\nb": {}}),
		aliases:      []alias{{"/box/work", "$WORK"}, {"/box/7", "$SECRET1"}, {"/box", "$BOX"}},
		servers:      map[string]string{"localhost:4": "$SERVER1"},
		secrets:      []string{"secret-X"},
		omittedPaths: []string{"/dev", "/run/dir"},
		probe:        "/tmp/a.test",
	}
	assert.Equal(t, `ran $PROBE
ran $WORK/out
ran (temporary)
ran sh
reached $SERVER1
reached localhost:5
read $SECRET1/(secret)
read $WORK/in
wrote $WORK/(temporary)
wrote $WORK/a\nb
wrote $WORK/old
wrote $WORK/out
`, joinLines(l.describeRun(&run{outcome: outcome{footprint: settings.Footprint{
		Ran:     []string{"/bin/sh", "/usr/bin/sh", "/box/work/out", "/run/dir/1/tmp/x", "/tmp/a.test"},
		Read:    []string{"/etc/passwd", "/box/work/in", "/box/work/out", "/box/7/secret-X"},
		Written: []string{"/dev/null", "/run/dir/1/tmp/x", "/box/work/out", "/box/work/old", "/box/work/tmp1", "/box/work/tmp2/a", "/box/work/a\nb"},
		Reached: []string{"127.0.0.1:4", "localhost:5"},
	}}})))
}

func TestMaskRandomNames(t *testing.T) {
	for _, c := range []struct{ first, second, expected string }{
		{"w/a w/x1", "w/a w/x2", "w/(random) w/a"},
		{"w/x1 w/x1/log w/x1/y1", "w/x2 w/x2/log w/x2/y2", "w/(random) w/(random)/(random) w/(random)/log"},
		{"w/a w/once", "w/a", "w/a w/once"},
		{"w/once w/x1", "w/x2", "w/once w/(random)"},
		{"w/once", "w/x2", "w/once"},
		{"w/run-9.log", "w/run-10.log", "w/(random)"},
		{"GET/a", "PUT/a", "GET/a"},
		{"w/ w//a", "w/ w//a", "w/ w//a"},
	} {
		lines := newLineTree(strings.Fields(c.first)).maskRandomNames(newLineTree(strings.Fields(c.second)), "")
		assert.ElementsMatch(t, strings.Fields(c.expected), lines)
	}
}
