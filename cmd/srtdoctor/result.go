package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/doctor/hostreport"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/mcplint"
)

// A result is the output of one run.
type result struct {
	Host      *hostreport.Report  `json:"host,omitzero"`
	Live      []string            `json:"live,omitzero"`
	Findings  []lint.Finding      `json:"-"`
	Fixed     []string            `json:"fixed,omitzero"`
	Wrapped   []mcplint.Wrapping  `json:"wrapped,omitzero"`
	Unwrapped []mcplint.Wrapping  `json:"unwrapped,omitzero"`
	Tested    []mcplint.Handshake `json:"tested,omitzero"`
	Errors    []string            `json:"errors,omitzero"` // what kept something from being checked or fixed
}

func (r *result) mergeResult(other result) {
	r.Findings = lint.SortFindings(append(r.Findings, other.Findings...))
	r.Fixed = append(r.Fixed, other.Fixed...)
	r.Wrapped = append(r.Wrapped, other.Wrapped...)
	r.Unwrapped = append(r.Unwrapped, other.Unwrapped...)
	r.Tested = append(r.Tested, other.Tested...)
	r.Errors = append(r.Errors, other.Errors...)
}

// printResult returns errReported unless all is well.
func (r result) printResult(o *options) error {
	if !o.json {
		r.printText(o)
	} else if err := r.printJSON(); err != nil {
		return err
	}
	failed := slices.ContainsFunc(r.Tested, func(h mcplint.Handshake) bool { return h.Error != "" }) ||
		slices.ContainsFunc(r.Unwrapped, func(w mcplint.Wrapping) bool { return w.Refusal != "" })
	if failed || len(r.Findings) > 0 || len(r.Errors) > 0 || r.Host != nil && r.Host.Classification != hostreport.Ready {
		return errReported
	}
	return nil
}

func (r result) printText(o *options) {
	if o.diff { // standard output is for patch
		r.printServers(os.Stderr)
	} else {
		r.printServers(os.Stdout)
	}
	if r.Host != nil {
		r.Host.Print(os.Stdout)
	}
	for _, f := range r.Findings {
		fmt.Fprintln(os.Stderr, f)
	}
	for _, message := range r.Errors {
		fmt.Fprintln(os.Stderr, "srtdoctor:", printable.EscapeText(message))
	}
}

func (r result) printJSON() error {
	type finding struct {
		File    string     `json:"file"`
		Line    int        `json:"line"`
		Column  int        `json:"column"`
		Check   lint.Check `json:"check"`
		Message string     `json:"message"`
		Fixable bool       `json:"fixable"`
	}
	findings := []finding{}
	for _, f := range r.Findings {
		findings = append(findings, finding{f.Position.File, f.Position.Line, f.Position.Column, f.Check, f.Message, !f.Fix.IsZero()})
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "\t")
	out.SetEscapeHTML(false)
	return out.Encode(struct {
		result
		Findings []finding `json:"findings"`
	}{r, findings})
}
