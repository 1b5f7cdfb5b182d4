// Srtdoctor is go vet for sandboxes. It checks this machine, srt settings
// files, MCP configs and Go source.
//
//	srtdoctor            report on this machine, and run a sandbox
//	srtdoctor ./...      check everything under the current directory
//	srtdoctor -wrap FILE put the servers of an MCP config under srtrun
//	srtdoctor help       list the flags and the checks
//
// It also runs as `go vet -vettool=$(which srtdoctor)`. See docs/doctor.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/smoke"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/version"
	"github.com/srtkit/srtkit/internal/doctor/hostreport"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/internal/host"
)

// The exit statuses.
const (
	exitClean    = 0
	exitFindings = 1
	exitMisuse   = 2
)

// A usageError is a mistake in the command line.
type usageError struct{ error }

func newUsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported makes the status exitFindings, when the reason has been printed.
var errReported = errors.New("reported")

func main() {
	if isCalledByGoVet(os.Args[1:]) {
		serveGoVet(os.Args[1:])
	}
	os.Exit(reportError(runDoctor(context.Background(), os.Args[1:])))
}

func reportError(err error) int {
	if err == nil {
		return exitClean
	}
	if err != errReported {
		fmt.Fprintln(os.Stderr, "srtdoctor:", printable.EscapeText(err.Error()))
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintln(os.Stderr, "Run 'srtdoctor help' for usage.")
		return exitMisuse
	}
	return exitFindings
}

func runDoctor(ctx context.Context, args []string) error {
	o, err := parseOptions(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return printHelp(os.Stdout, nil)
	case err != nil:
		return err
	case o.version:
		fmt.Println(version.FormatLine("srtdoctor"))
		return nil
	case len(o.args) > 0 && o.args[0] == "help":
		return printHelp(os.Stdout, o.args[1:])
	}
	if o.install {
		if err := host.Install(ctx, os.Stderr); err != nil || !o.live {
			return err
		}
	}
	if o.live {
		return runLiveChecks(ctx, o)
	}
	return checkTargets(ctx, o)
}

// runLiveChecks runs the containment checks, which print their own verdict.
func runLiveChecks(ctx context.Context, o *options) error {
	var log strings.Builder
	out := io.Writer(os.Stdout)
	if o.json {
		out = &log
	}
	err := smoke.Run(ctx, out)
	if o.json {
		return errors.Join(err, result{Live: strings.Split(strings.TrimSpace(log.String()), "\n")}.printJSON())
	}
	return err
}

// checkTargets checks what the arguments name, or with none, the host and its settings.
func checkTargets(ctx context.Context, o *options) error {
	schema := settingslint.NewSchema(ctx)
	defer schema.Close()
	var r result
	targets, err := findTargets(ctx, o.args)
	if err != nil {
		return err
	}
	if o.getWrapFlag() != "" && (len(targets.files) != len(o.args) || targets.packages != nil || slices.ContainsFunc(targets.files, func(f file) bool { return !f.named })) {
		return newUsageError("%s takes the names of MCP configs, and no directories or packages", o.getWrapFlag())
	}
	if len(o.args) == 0 {
		report := hostreport.InspectHost(ctx, host.SettingsFile())
		r.Host = &report
		if host.SettingsFile() != "" {
			targets.files = []file{{path: getAbsolutePath(host.SettingsFile()), named: true, onlySettings: true}}
		}
	}

	vetted := make(chan result, 1)
	go func() { vetted <- runVet(ctx, o, targets.packages) }()
	files := newFileChecker(o, schema, targets)
	switch {
	case o.unwrap:
		r.mergeResult(files.unwrapServers())
	case o.wrap:
		r.mergeResult(files.wrapServers(ctx))
	case o.fix || o.diff:
		r.mergeResult(files.repairFiles(ctx))
	default:
		r.mergeResult(files.checkFiles(ctx))
	}
	r.mergeResult(<-vetted)
	r.mergeResult(result{Errors: targets.unreadable})
	return r.printResult(o)
}
