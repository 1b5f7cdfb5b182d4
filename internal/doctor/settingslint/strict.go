package settingslint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/settings/jsonedit"
	"github.com/srtkit/srtkit/internal/settings/jsonfile"
	"github.com/srtkit/srtkit/internal/settings/schema"
)

// This file is about what srtkit reads and the srt CLI rejects.

func (c *fileChecker) checkPlainJSON() {
	if c.File.HasBOM {
		c.reportFinding(lint.Syntax, 0, jsonedit.Fix{DropBOM: true}, "the srt CLI rejects a byte order mark (BOM); save the file as UTF-8 without one")
	}
	for _, offset := range jsonedit.FindComments(&c.File.Root) {
		c.reportFinding(lint.Syntax, offset, jsonedit.Fix{}, `the srt CLI rejects comments; move the text to a "_note" key`)
	}
	for v := range c.File.Root.All() {
		if last, _ := jsonedit.GetTail(v); last != nil && last.AfterExtra != nil {
			comma := last.EndOffset + len(last.AfterExtra)
			c.reportFinding(lint.Syntax, comma, jsonedit.Splice(comma, comma+1, ""), "the srt CLI rejects a trailing comma; remove it")
		}
	}
}

type section struct {
	key   string
	lists []string
}

var required = []section{
	{"network", []string{"allowedDomains", "deniedDomains"}},
	{"filesystem", []string{"denyRead", "allowWrite", "denyWrite"}},
}

func (c *fileChecker) checkRequiredLists() {
	root := &c.File.Root
	// A key that is only misspelt has a finding of its own.
	misspelt := func(pointer string) bool {
		return slices.ContainsFunc(c.Problems, func(p schema.Problem) bool { return p.Kind == schema.UnknownKey && p.Suggestion == pointer })
	}
	for _, s := range required {
		object := jsonedit.Get(root, s.key)
		var members []string
		for _, key := range s.lists {
			if jsonedit.Get(object, key) == nil && !misspelt("/"+s.key+"/"+key) {
				members = append(members, fmt.Sprintf("%q: []", key))
			}
		}
		switch text := strings.Join(members, ", "); {
		case members == nil || !jsonedit.IsKind(root, '{') || misspelt("/"+s.key):
		case object == nil:
			text = fmt.Sprintf("%q: { %s }", s.key, text)
			c.reportFinding(lint.Required, root.StartOffset, jsonedit.Append(root, text), "the srt CLI rejects a file without %s; add %s", s.key, text)
		case jsonedit.IsKind(object, '{'):
			c.reportFinding(lint.Required, object.StartOffset, jsonedit.Append(object, members...), "%s lacks a list that the srt CLI requires; add %s", s.key, text)
		}
	}
}

var (
	// closedObject matches the objects in which srt's schema allows no other key.
	closedObject = lazy.Regexp(`^/credentials(/sigv4|/awsPairs/\d+)?$|^/(filesystem|network)/(allow|deny|ask)(Read|Write)/\d+$`)
	listKey      = lazy.Regexp(`^/(filesystem|network)/((allow|deny|ask)(Read|Write)|\w+Domains|allowUnixSockets)$`)
)

// checkRejectedValues finds nulls, and notes where the schema has no room for one.
func (c *fileChecker) checkRejectedValues(v *hujson.Value, pointer string) {
	for i := range jsonedit.GetElements(v) {
		c.checkRejectedValues(&jsonedit.GetElements(v)[i], pointer+"/"+strconv.Itoa(i))
	}
	for key, member := range jsonedit.IterateMembers(v) {
		at, value := jsonfile.JoinPointer(pointer, key), &member.Value
		_, unknown := c.Settings.Extra[at]
		switch {
		case schema.IsNote(key):
			if closedObject().MatchString(pointer) {
				c.reportFinding(lint.Key, member.Name.StartOffset, jsonedit.Fix{}, "the srt CLI rejects a note in %s; move %q to the top level", jsonfile.FormatPointer(pointer), key)
			}
		case unknown || key == "when": // not srt's to check
		case !jsonedit.IsKind(value, 'n'):
			c.checkRejectedValues(value, at)
		case listKey().MatchString(at):
			c.reportFinding(lint.Required, value.StartOffset, jsonedit.Replace(value, "[]"), "%s is null, which the srt CLI rejects; write []", jsonfile.FormatPointer(at))
		default:
			c.reportFinding(lint.Required, value.StartOffset, jsonedit.Remove(v, member), "%s is null, which the srt CLI rejects; give it a value, or leave the key out", jsonfile.FormatPointer(at))
		}
	}
}
