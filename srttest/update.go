package srttest

import (
	"flag"
	"os"
	"strings"
	"sync"
	"testing"
)

// gotest.tools, whose types are in this package's API, defines an -update flag in its
// init. Many test packages define their own, and a second definition panics. So that
// flag is removed again, and restored when the flags are parsed, unless the name is taken
// by then. It must exist from then on, since gotest.tools reads it without a nil check.
var restoreUpdateFlag = postponeUpdateFlag()

func postponeUpdateFlag() (restore func()) {
	// A test that imports gotest.tools' golden package has the flag with or without srttest.
	if !testing.Testing() || flag.Parsed() || flag.Lookup("test.update-golden") != nil {
		return func() {}
	}
	update := removeFlag("update")
	restore = sync.OnceFunc(func() {
		if flag.Lookup(update.Name) == nil {
			flag.Var(update.Value, update.Name, update.Usage)
		}
	})
	// go test passes its own flags first, so parsing starts with one of them.
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], "-test.") {
		testing.Init()
		name, _, _ := strings.Cut(os.Args[1][1:], "=")
		if first := flag.Lookup(name); first != nil {
			first.Value = &parseHook{first.Value, first, restore}
		}
	}
	return restore
}

// A parseHook wraps the Value of owner until the first call of Set, which calls onParse.
type parseHook struct {
	flag.Value
	owner   *flag.Flag
	onParse func()
}

func (h *parseHook) Set(value string) error {
	h.owner.Value = h.Value
	h.onParse()
	return h.Value.Set(value)
}

func (h *parseHook) IsBoolFlag() bool {
	boolean, ok := h.Value.(interface{ IsBoolFlag() bool })
	return ok && boolean.IsBoolFlag()
}

// removeFlag removes a flag from flag.CommandLine, which has no method for that.
func removeFlag(name string) *flag.Flag {
	removed := flag.Lookup(name)
	rest := flag.NewFlagSet(flag.CommandLine.Name(), flag.CommandLine.ErrorHandling())
	rest.Usage = flag.CommandLine.Usage
	if output := flag.CommandLine.Output(); output != os.Stderr {
		rest.SetOutput(output)
	}
	flag.VisitAll(func(f *flag.Flag) {
		if f != removed {
			rest.Var(f.Value, f.Name, f.Usage)
		}
	})
	*flag.CommandLine = *rest
	return removed
}

// isUpdateRequested reports whether go test was given -update, whichever package defined that flag.
func isUpdateRequested() bool {
	update := flag.Lookup("update")
	return update != nil && update.Value.String() == "true"
}
