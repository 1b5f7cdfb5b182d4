package jsonedit

import (
	"bytes"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A Fix is edits to a file's Text that are made together or not at all.
type Fix struct {
	Edits   []udiff.Edit
	DropBOM bool // save the file as plain UTF-8
}

// IsZero reports whether f changes nothing.
func (f Fix) IsZero() bool { return f.Edits == nil && !f.DropBOM }

// And returns both fixes as one, or none if either is none.
func (f Fix) And(g Fix) Fix {
	if f.IsZero() || g.IsZero() {
		return Fix{}
	}
	return Fix{slices.Concat(f.Edits, g.Edits), f.DropBOM || g.DropBOM}
}

// Splice replaces the bytes from offset start to end with text.
func Splice(start, end int, text string) Fix {
	return Fix{Edits: []udiff.Edit{{Start: start, End: end, New: text}}}
}

// Quote encodes each of words as a JSON string.
func Quote(words ...string) []string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, string(hujson.String(word)))
	}
	return quoted
}

// Replace puts items, which are JSON text, in place of v. There may be several
// if v is an element of a list.
func Replace(v *hujson.Value, items ...string) Fix {
	return Splice(v.StartOffset, v.EndOffset, strings.Join(items, ","+getSeparatorSpace(v.BeforeExtra)))
}

// InsertBefore puts items ahead of an element of a list.
func InsertBefore(v *hujson.Value, items ...string) Fix {
	comma := "," + getSeparatorSpace(v.BeforeExtra)
	return Splice(v.StartOffset, v.StartOffset, strings.Join(items, comma)+comma)
}

// Append adds elements to a list, or `"key": value` members to an object.
func Append(v *hujson.Value, items ...string) Fix {
	last, extra := GetTail(v)
	if last == nil {
		return Splice(v.StartOffset+1, v.StartOffset+1, strings.Join(items, ", "))
	}
	space := getSeparatorSpace(last.BeforeExtra)
	for _, member := range IterateMembers(v) {
		space = getSeparatorSpace(member.Name.BeforeExtra)
	}
	// The items go after any comment, which is about the old last value.
	comments := bytes.TrimRight(extra, " \t\r\n")
	if space == " " && bytes.Contains(comments, []byte("//")) {
		space = getSeparatorSpace(extra)
	}
	end := v.EndOffset - 1 - len(extra) + len(comments)
	text := space + strings.Join(items, ","+space)
	if last.AfterExtra != nil {
		// Rewriting the comma keeps another fix from removing it in the same round.
		comma := last.EndOffset + len(last.AfterExtra)
		return Splice(comma, comma+1, ",").And(Splice(end, end, text+","))
	}
	return Splice(last.EndOffset, last.EndOffset, ",").And(Splice(end, end, text))
}

// Remove takes a member out of an object that has others. There is no fix if
// a comment would be lost.
func Remove(object *hujson.Value, member *hujson.ObjectMember) Fix {
	members := object.Value.(*hujson.Object).Members
	if len(members) < 2 || hasComment(&member.Name) || hasComment(&member.Value) {
		return Fix{}
	}
	start := member.Name.StartOffset - len(member.Name.BeforeExtra)
	end := member.Value.EndOffset + len(member.Value.AfterExtra)
	if member == &members[0] {
		return Splice(start, end+1, "") // with the comma after it
	}
	return Splice(start-1, end, "") // with the comma before it
}

func hasComment(v *hujson.Value) bool {
	return len(FindComments(v)) > 0
}

// FindComments returns the offset of each run of comments in or beside v.
func FindComments(v *hujson.Value) (offsets []int) {
	look := func(extra hujson.Extra, start int) {
		if i := bytes.IndexByte(extra, '/'); i >= 0 {
			offsets = append(offsets, start+i)
		}
	}
	for inner := range v.All() {
		_, tail := GetTail(inner)
		look(inner.BeforeExtra, inner.StartOffset-len(inner.BeforeExtra))
		look(tail, inner.EndOffset-1-len(tail))
		look(inner.AfterExtra, inner.EndOffset)
	}
	return offsets
}

// getSeparatorSpace returns what goes between items, given what precedes one of them:
// a new line with the same indent, or a space.
func getSeparatorSpace(before hujson.Extra) string {
	i := bytes.LastIndexByte(before, '\n')
	if i < 0 {
		return " "
	}
	indent := before[i+1:]
	indent = indent[:len(indent)-len(bytes.TrimLeft(indent, " \t"))]
	if i > 0 && before[i-1] == '\r' {
		return "\r\n" + string(indent)
	}
	return "\n" + string(indent)
}

// Apply applies each of fixes that does not overlap an earlier one, and returns the new content in the
// original encoding.
func Apply(name string, content []byte, fixes []Fix) ([]byte, error) {
	text, err := jsonfile.Decode(content)
	if err != nil {
		return nil, err
	}
	encode := getEncoder(content)
	if again, err := encode(text); err != nil || !bytes.Equal(again, content) {
		return nil, &jsonfile.Error{Position: jsonfile.Position{File: name}, Message: "not fixed, because some of its bytes are not valid text and would be lost"}
	}
	var taken []udiff.Edit
	isTaken := map[int]bool{} // by offset, including each edit's End
	touches := func(e udiff.Edit) bool {
		for offset := e.Start; offset <= e.End; offset++ {
			if isTaken[offset] {
				return true
			}
		}
		return false
	}
	for _, fix := range fixes {
		if fix.DropBOM {
			encode = getEncoder(nil)
		}
		if slices.ContainsFunc(fix.Edits, touches) {
			continue
		}
		taken = append(taken, fix.Edits...)
		for _, e := range fix.Edits {
			for offset := e.Start; offset <= e.End; offset++ {
				isTaken[offset] = true
			}
		}
	}
	text, err = udiff.ApplyBytes(text, taken)
	if err != nil {
		return nil, err
	}
	if _, err := Parse(name, text); err != nil {
		return nil, &jsonfile.Error{Position: jsonfile.Position{File: name}, Message: "not fixed, because the result could not be read back"}
	}
	return encode(text)
}
