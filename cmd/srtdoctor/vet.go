package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// runVet has go vet run this program's analyzers, which gives them its package
// loading, its parallelism and its cache.
func runVet(ctx context.Context, o *options, sets []packageSet) (r result) {
	flags := buildVetFlags(o)
	if flags == nil {
		return r
	}
	for _, set := range sets {
		if err := vetPackageSet(ctx, flags, set, &r); err != nil {
			r.Errors = append(r.Errors, fmt.Sprintf("go vet in %s: %v", getDisplayPath(set.dir), err))
		}
	}
	return r
}

// buildVetFlags returns nil if every analyzer is off.
func buildVetFlags(o *options) []string {
	var on, off, skipped []string
	for _, d := range lint.Catalog {
		switch {
		case d.Subject == lint.Go && o.enabled[d.Check]:
			on = append(on, string(d.Check))
		case d.Subject == lint.Go:
			off = append(off, "-"+string(d.Check)+"=false")
		case d.Subject == lint.Settings && o.off[d.Check]:
			skipped = append(skipped, string(d.Check))
		}
	}
	if on == nil {
		return nil
	}
	flags := append(off, "-json", "-literal.os="+o.os, "-literal.skip="+strings.Join(skipped, ","))
	if o.tags != "" { // an empty one would override GOFLAGS
		flags = append(flags, "-tags="+o.tags)
	}
	return flags
}

var position = regexp.MustCompile(`(?s)^(.*?):(\d+)(?::(\d+))?$`)

func vetPackageSet(ctx context.Context, flags []string, set packageSet, r *result) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"vet", "-vettool=" + self}, flags, set.args)...)
	cmd.Dir = set.dir
	cmd.Stderr = &stderr
	out, failure := cmd.Output()

	// Before Go 1.26, go vet puts the reports on stderr, among its own messages.
	findings, reported, err := readVetOutput(string(out) + "\n" + stderr.String())
	r.Findings = append(r.Findings, findings...)
	switch {
	case err != nil:
		return fmt.Errorf("parse go vet output: %w", err)
	case failure == nil || strings.HasSuffix(reported, "no packages to vet"): // build tags leave none
		return nil
	case reported == "":
		return failure
	case tooOld.MatchString(reported): // every package says the same
		return errors.New(tooOld.FindString(reported))
	}
	return fmt.Errorf("%w\n%s", failure, reported)
}

// vetReport matches the indented JSON object that go vet prints for a package,
// and the heading that older versions put above it.
var vetReport = regexp.MustCompile(`(?ms)^(?:# [^\n]*\n)*(\{\}|\{\n.*?^\})$\n?`)

// readVetOutput separates the findings from all else that go vet reported. Packages
// that compile have a report even if others do not.
func readVetOutput(output string) (findings []lint.Finding, rest string, err error) {
	for _, match := range vetReport.FindAllStringSubmatch(output, -1) {
		var packages map[string]map[lint.Check][]struct{ Posn, Message string }
		if err := json.Unmarshal([]byte(match[1]), &packages); err != nil {
			return findings, "", err
		}
		for _, checks := range packages {
			for check, diagnostics := range checks {
				for _, d := range diagnostics {
					findings = append(findings, lint.Finding{Check: check, Position: parsePosition(d.Posn), Message: d.Message})
				}
			}
		}
	}
	rest = strings.TrimSpace(vetReport.ReplaceAllString(output, ""))
	if strings.Contains(rest, `"posn":`) {
		return findings, rest, errors.New("findings are in a JSON layout that this srtdoctor does not know")
	}
	return findings, rest, nil
}

func parsePosition(text string) jsonfile.Position {
	m := position.FindStringSubmatch(text)
	if m == nil {
		return jsonfile.Position{File: text}
	}
	line, _ := strconv.Atoi(m[2])
	column, _ := strconv.Atoi(m[3])
	return jsonfile.Position{File: getDisplayPath(m[1]), Line: line, Column: column}
}
