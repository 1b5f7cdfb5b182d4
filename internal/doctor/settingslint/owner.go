package settingslint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/settingsfile"
)

// This file detects which tool a settings file belongs to, since other sandboxes use srt's keys.

// ForSrtkit is the value of "_srtdoctor" that says that only srtrun and srtexec read a file.
const ForSrtkit = "for srtkit"

// HasSrtkitDirective reports whether a file has that directive at its top.
func HasSrtkitDirective(root *hujson.Value) bool {
	directive, _ := jsonedit.GetString(jsonedit.Get(root, "_srtdoctor"))
	return directive == ForSrtkit
}

// IsSettings reports whether a JSON value has the shape of srt's settings.
func IsSettings(root *hujson.Value) bool {
	return HasSrtkitDirective(root) || slices.ContainsFunc(required, func(section section) bool {
		return slices.ContainsFunc(section.lists, func(key string) bool { return jsonedit.Get(root, section.key, key) != nil })
	})
}

var (
	fenceName    = lazy.Regexp(`^\.?fence\.jsonc?$`)
	srtSchemaURL = lazy.Regexp(`srt|sandbox-runtime`)
)

// IsOtherToolFile reports whether a file's name or its "$schema" says that it is not for srt.
func IsOtherToolFile(path string, root *hujson.Value) bool {
	schema, _ := jsonedit.GetString(jsonedit.Get(root, "$schema"))
	return fenceName().MatchString(filepath.Base(path)) || strings.Contains(schema, "://") && !srtSchemaURL().MatchString(schema)
}

// HasUnknownKeys reports whether a file has a key that is none of srt's, and resembles none.
func HasUnknownKeys(content []byte) bool {
	doc, err := settingsfile.Parse("", content)
	return err == nil && len(doc.Settings.Extra) > 0
}
