package main

import (
	"fmt"
	"io"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

const usage = `srtdoctor is go vet for sandboxes.

Usage:
  srtdoctor [flags]                      report on this machine, and run a sandbox
  srtdoctor [flags] packages|files ...   check settings, MCP configs and Go source
  srtdoctor -wrap [-diff] files ...      put the servers of MCP configs under srtrun
  srtdoctor -wrap -test files ...        also start each server once
  srtdoctor -unwrap [-diff] files ...    undo -wrap
  srtdoctor help [check ...]
  go vet -vettool=$(which srtdoctor) packages

It exits with 0 when all is well, 1 on findings or a blocked host, 2 on misuse.

Flags:
`

const checkUsage = `
-NAME=false turns a check off, and -NAME runs only the checks so named. To
accept one finding, write //srtdoctor:ignore NAME reason in Go, or put
"_srtdoctor": "ignore NAME reason" in the JSON object around it.
`

func printHelp(w io.Writer, checks []string) error {
	for _, name := range checks {
		d, ok := lint.Describe(lint.Check(name))
		if !ok {
			return newUsageError("there is no check %q", name)
		}
		fmt.Fprintf(w, "%s: %s\n%s\n\nTurn it off with -%[1]s=false.\n", d.Check, d.Summary, d.Detail)
	}
	if len(checks) > 0 {
		return nil
	}
	fmt.Fprint(w, usage)
	flags := new(options).newFlagSet()
	flags.SetOutput(w)
	flags.PrintDefaults()
	var subject lint.Subject
	for _, d := range lint.Catalog {
		if d.Subject != subject {
			subject = d.Subject
			fmt.Fprintf(w, "\n%s:\n", subject)
		}
		fmt.Fprintf(w, "  %-13s %s\n", d.Check, d.Summary)
	}
	fmt.Fprint(w, checkUsage)
	return nil
}
