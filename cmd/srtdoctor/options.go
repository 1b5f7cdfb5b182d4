package main

import (
	"flag"
	"io"
	"runtime"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
)

type options struct {
	json, fix, wrap, unwrap, test, diff, install, live, version bool
	os, runner, tags                                            string
	enabled, off                                                map[lint.Check]bool // off holds the checks given as -NAME=false
	args                                                        []string
}

// newFlagSet returns the flags other than those of the checks.
func (o *options) newFlagSet() *flag.FlagSet {
	system := "linux"
	if runtime.GOOS == "darwin" {
		system = "darwin"
	}
	set := flag.NewFlagSet("srtdoctor", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.BoolVar(&o.json, "json", false, "print one JSON object on standard output")
	set.BoolVar(&o.fix, "fix", false, "make the safe edits to settings files and MCP configs")
	set.BoolVar(&o.wrap, "wrap", false, "put the unsandboxed servers of the named MCP configs under srtrun")
	set.BoolVar(&o.unwrap, "unwrap", false, "remove srtrun from the servers of the named MCP configs")
	set.BoolVar(&o.test, "test", false, "with -wrap, start each server that is under srtrun, and report those that do not respond")
	set.BoolVar(&o.diff, "diff", false, "print the edits of -fix, -wrap or -unwrap as a diff, and change nothing")
	set.BoolVar(&o.install, "install", false, "install srt, bubblewrap, socat and ripgrep")
	set.BoolVar(&o.live, "live", false, "run the containment checks")
	set.BoolVar(&o.version, "version", false, "print the version")
	set.StringVar(&o.os, "os", system, "check settings for this `system`: linux or darwin")
	set.StringVar(&o.runner, "for", "", "check settings for this `program`: srt, or srtkit for srtrun and srtexec (default srt, unless srtrun is known to read them)")
	set.StringVar(&o.tags, "tags", "", "comma-separated build `tags` for Go source")
	return set
}

// getWrapFlag returns "-wrap" or "-unwrap" if one was given, or "".
func (o *options) getWrapFlag() string {
	switch {
	case o.wrap:
		return "-wrap"
	case o.unwrap:
		return "-unwrap"
	}
	return ""
}

func parseOptions(args []string) (*options, error) {
	o := &options{enabled: map[lint.Check]bool{}, off: map[lint.Check]bool{}}
	set := o.newFlagSet()
	requested := map[lint.Check]*bool{}
	for _, d := range lint.Catalog {
		requested[d.Check] = set.Bool(string(d.Check), true, d.Summary)
	}
	err := set.Parse(args)
	for err == nil && o.getWrapFlag() != "" && set.NArg() > 0 { // so that -diff may follow "-wrap FILE"
		o.args = append(o.args, set.Arg(0))
		err = set.Parse(set.Args()[1:])
	}
	if err == flag.ErrHelp {
		return nil, err
	} else if err != nil {
		return nil, usageError{err}
	}
	o.args = append(o.args, set.Args()...)

	// As in go vet, naming a check runs only the checks that are named.
	set.Visit(func(f *flag.Flag) {
		if on := requested[lint.Check(f.Name)]; on != nil && *on {
			o.enabled[lint.Check(f.Name)] = true
		} else if on != nil {
			o.off[lint.Check(f.Name)] = true
		}
	})
	if len(o.enabled) == 0 {
		for check, on := range requested {
			o.enabled[check] = *on
		}
	}

	if o.os == "macos" {
		o.os = "darwin"
	}
	switch runner := settingslint.Runner(o.runner); {
	case o.os != "linux" && o.os != "darwin":
		return nil, newUsageError("-os takes linux or darwin, not %q", o.os)
	case o.wrap && o.unwrap:
		return nil, newUsageError("give -wrap or -unwrap, not both")
	case o.test && (!o.wrap || o.diff):
		return nil, newUsageError("-test needs -wrap, and does not go with -diff")
	case o.getWrapFlag() != "" && (len(o.args) == 0 || o.fix):
		return nil, newUsageError("%s takes the names of MCP configs, such as .mcp.json, and does not go with -fix", o.getWrapFlag())
	case runner != "" && runner != settingslint.CLI && runner != settingslint.Srtkit:
		return nil, newUsageError("-for takes srt or srtkit, not %q", o.runner)
	case o.json && o.diff:
		return nil, newUsageError("-json and -diff both write to standard output; give one")
	case (o.install || o.live) && (len(o.args) > 0 || o.fix || o.diff):
		return nil, newUsageError("-install and -live take no packages or files, nor -fix or -diff")
	}
	return o, nil
}
