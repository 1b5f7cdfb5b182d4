// Package jsonedit finds values in a parsed JSON or TOML file and changes its text,
// leaving every other byte as it was.
package jsonedit

import (
	"iter"

	"github.com/tailscale/hujson"
)

// IterateMembers yields the members of v, if it is an object. v may be nil.
func IterateMembers(v *hujson.Value) iter.Seq2[string, *hujson.ObjectMember] {
	return func(yield func(string, *hujson.ObjectMember) bool) {
		if !IsKind(v, '{') {
			return
		}
		members := v.Value.(*hujson.Object).Members
		for i := range members {
			if key, _ := GetString(&members[i].Name); !yield(key, &members[i]) {
				return
			}
		}
	}
}

// Get follows keys down from v, and returns nil if one is absent. Of a
// repeated key it takes the last, as JavaScript does.
func Get(v *hujson.Value, keys ...string) *hujson.Value {
	for _, expected := range keys {
		var found *hujson.Value
		for key, member := range IterateMembers(v) {
			if key == expected {
				found = &member.Value
			}
		}
		v = found
	}
	return v
}

// GetElements returns the elements of v, if it is a list.
func GetElements(v *hujson.Value) []hujson.Value {
	if !IsKind(v, '[') {
		return nil
	}
	return v.Value.(*hujson.Array).Elements
}

// IsKind reports whether v is present and of the given kind.
func IsKind(v *hujson.Value, kind hujson.Kind) bool { return v != nil && v.Value.Kind() == kind }

// GetString returns the text of v, if it is a string.
func GetString(v *hujson.Value) (string, bool) {
	if !IsKind(v, '"') {
		return "", false
	}
	return v.Value.(hujson.Literal).String(), true
}

// GetTail returns the last value of a list or object, which is nil if it has
// none, and the space and comments before its closing bracket. The last value
// has a trailing comma if its AfterExtra is not nil.
func GetTail(v *hujson.Value) (last *hujson.Value, extra hujson.Extra) {
	switch c := v.Value.(type) {
	case *hujson.Array:
		extra = c.AfterExtra
		if len(c.Elements) > 0 {
			last = &c.Elements[len(c.Elements)-1]
		}
	case *hujson.Object:
		extra = c.AfterExtra
		if len(c.Members) > 0 {
			last = &c.Members[len(c.Members)-1].Value
		}
	}
	return last, extra
}
