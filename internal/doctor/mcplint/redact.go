package mcplint

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

var (
	secretSection = regexp.MustCompile(`^(env|environment|headers|http_headers|oauth)$`)
	secretKey     = regexp.MustCompile(`(?i)(token|secret|password|api_?key)$`)
)

// Redact returns a file's text with its variables' values, headers and tokens
// hidden, so that it can be shown. Each line stays where it was.
func Redact(file *jsonfile.File) string {
	var edits []udiff.Edit
	var visit func(v *hujson.Value, secret bool)
	visit = func(v *hujson.Value, secret bool) {
		for key, member := range jsonedit.IterateMembers(v) {
			isToken := secretKey.MatchString(key) && jsonedit.IsKind(&member.Value, '"')
			visit(&member.Value, secret || isToken || secretSection.MatchString(key))
		}
		for i := range jsonedit.GetElements(v) {
			visit(&jsonedit.GetElements(v)[i], secret)
		}
		if _, scalar := v.Value.(hujson.Literal); scalar && secret {
			breaks := bytes.Count(file.Text[v.StartOffset:v.EndOffset], []byte("\n"))
			edits = append(edits, udiff.Edit{Start: v.StartOffset, End: v.EndOffset, New: `"(hidden)"` + strings.Repeat("\n", breaks)})
		}
	}
	visit(&file.Root, false)
	text, _ := udiff.Apply(string(file.Text), edits) // no two values overlap
	return text
}
