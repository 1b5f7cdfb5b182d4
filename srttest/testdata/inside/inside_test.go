package inside

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/suite"

	"github.com/srtkit/srtkit/srttest"
)

func TestPasses(t *testing.T) {
	srttest.New(t).Inside(t, func(t *testing.T) { t.Log("a log line", coveredInside()) })
}

func TestFails(t *testing.T) {
	srttest.New(t).Inside(t, func(t *testing.T) { t.Fatal("the reason") })
}

func TestFailsLate(t *testing.T) {
	srttest.New(t).Inside(t, func(t *testing.T) {
		t.Parallel()
		t.Cleanup(func() { t.Error("the late reason") })
	})
}

func TestSkips(t *testing.T) {
	srttest.New(t).Inside(t, func(t *testing.T) { t.Skip("why it skips") })
}

func TestPanics(t *testing.T) {
	srttest.New(t).Inside(t, func(*testing.T) { panic("boom") })
}

func TestExits(t *testing.T) {
	srttest.New(t).Inside(t, func(*testing.T) { syscall.Exit(0) })
}

func TestNeverRuns(t *testing.T) {
	if os.Getenv("SANDBOX_RUNTIME") == "" {
		srttest.New(t).Inside(t, func(*testing.T) {})
	}
}

func TestFailsOuter(t *testing.T) {
	srttest.New(t).Inside(t, func(*testing.T) { t.Error("the outer reason") })
}

func TestStopsOuter(t *testing.T) {
	srttest.New(t).Inside(t, func(*testing.T) { t.Fatal("the outer reason") })
}

func TestFailsOuterCleanup(t *testing.T) {
	srttest.New(t).Inside(t, func(*testing.T) { t.Cleanup(func() { t.Error("the outer reason") }) })
}

func TestFailsParent(parent *testing.T) {
	parent.Run("child", func(t *testing.T) {
		srttest.New(t).Inside(t, func(*testing.T) { parent.Error("the parent's reason") })
	})
}

type failing struct{ suite.Suite }

func (s *failing) TestEqual() {
	srttest.New(s.T()).Inside(s.T(), func(*testing.T) { s.Equal(1, 2) })
}

func TestFailsSuite(t *testing.T) { suite.Run(t, new(failing)) }

func TestFailsEarlier(t *testing.T) {
	if os.Getenv("SANDBOX_RUNTIME") != "" {
		t.Error("the early reason")
	}
	srttest.New(t).Inside(t, func(*testing.T) {})
}

func TestAsserts(t *testing.T) {
	box := srttest.New(t)
	notes := box.Canary(t, "notes")
	box.Inside(t, func(t *testing.T) { box.AssertDenied(t, notes, "cat", notes.Path) })
}

func TestNests(t *testing.T) {
	box := srttest.New(t)
	box.Inside(t, func(t *testing.T) { box.Inside(t, func(*testing.T) {}) })
}

func TestOpens(t *testing.T) {
	box := srttest.New(t)
	box.Inside(t, func(t *testing.T) { box.Open(t) })
}

func TestMakesAFixture(t *testing.T) {
	box := srttest.New(t)
	box.Inside(t, func(*testing.T) { box.AllowedDir(t) })
}

func TestParentGoesOn(t *testing.T) {
	box := srttest.New(t)
	t.Run("child", func(t *testing.T) { box.Inside(t, func(*testing.T) {}) })
	box.AllowedDir(t)
}

var rows = map[string]bool{"a": true, "b": true, "c": false, "d": true}

func TestMapLoop(t *testing.T) {
	box := srttest.New(t)
	for name := range rows {
		box.Inside(t, func(t *testing.T) { t.Log(name) })
	}
}

func TestDuplicateNames(t *testing.T) {
	box := srttest.New(t)
	for name := range rows {
		t.Run("", func(t *testing.T) { box.Inside(t, func(t *testing.T) { t.Log(name) }) })
	}
}

func TestCountedRows(t *testing.T) {
	box, count := srttest.New(t), 0
	for name := range rows {
		count++
		t.Run(strconv.Itoa(count), func(t *testing.T) { box.Inside(t, func(t *testing.T) { t.Log(name) }) })
	}
}

func TestNamedRows(t *testing.T) {
	box := srttest.New(t)
	canaries := map[string]*srttest.Secret{}
	for name := range rows {
		canaries[name] = box.Canary(t, name)
	}
	for name, passes := range rows {
		t.Run(name, func(t *testing.T) {
			box.Inside(t, func(t *testing.T) {
				if !passes || filepath.Base(canaries[name].Path) != name {
					t.Error("row", name)
				}
			})
		})
	}
}

func TestUnnamedFixtures(t *testing.T) {
	box := srttest.New(t)
	for range rows {
		box.AllowedDir(t)
	}
	box.Inside(t, func(*testing.T) {})
}

func TestSliceLoop(t *testing.T) {
	box := srttest.New(t)
	for _, name := range []string{"a", "b"} {
		box.Inside(t, func(t *testing.T) { t.Log("row", name) })
	}
}

func TestOtherBody(t *testing.T) {
	box := srttest.New(t)
	if os.Getenv("SANDBOX_RUNTIME") == "" {
		box.Inside(t, func(t *testing.T) { t.Error("the reason") })
	}
	box.Inside(t, func(*testing.T) {})
}
