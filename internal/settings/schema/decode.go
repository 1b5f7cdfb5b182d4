package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"

	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

func (d *decoder) reportWrongType(v *hujson.Value, pointer, expected string) {
	what := jsonfile.FormatPointer(pointer)
	if pointer == "" {
		what = "a settings file"
	}
	got := map[hujson.Kind]string{'n': "null", 't': "true", 'f': "false", '"': "a string", '[': "a list", '{': "an object"}[v.Value.Kind()]
	if number, ok := v.Value.(hujson.Literal); ok && got == "" {
		got = fmt.Sprintf("%.20s", string(number))
	}
	d.addProblem(Problem{Kind: WrongType, Pointer: pointer, Position: d.File.GetPosition(v.StartOffset),
		Message: fmt.Sprintf("%s takes %s, not %s", what, expected, got)})
}

func (d *decoder) decodeValue(v *hujson.Value, pointer string, into reflect.Value) {
	literal, _ := v.Value.(hujson.Literal)
	kind := v.Value.Kind()
	switch t := into.Type(); {
	case t == reflect.TypeFor[json.RawMessage]():
		into.SetBytes(toStandardJSON(v))
	case kind == 'n': // what a Go program writes for a nil list
	case t.Name() == "Rule" && kind == '"':
		into.FieldByName("Path").Set(reflect.ValueOf([]string{literal.String()}))
	case t.Kind() == reflect.Pointer:
		into.Set(reflect.New(t.Elem()))
		d.decodeValue(v, pointer, into.Elem())
	case t.Kind() == reflect.String && kind == '"':
		into.SetString(literal.String())
	case t.Kind() == reflect.Bool && (kind == 't' || kind == 'f'):
		into.SetBool(literal.Bool())
	case t.Kind() == reflect.Int && kind == '0' && isCount(literal.Float()):
		into.SetInt(int64(literal.Float()))
	case t.Kind() == reflect.Slice && kind == '[':
		elements := v.Value.(*hujson.Array).Elements
		into.Set(reflect.MakeSlice(t, len(elements), len(elements)))
		for i := range elements {
			at := pointer + "/" + strconv.Itoa(i)
			if elements[i].Value.Kind() == 'n' {
				d.reportWrongType(&elements[i], at, describeType(t.Elem()))
			}
			d.decodeValue(&elements[i], at, into.Index(i))
		}
	case t.Kind() == reflect.Map && kind == '{':
		into.Set(reflect.MakeMap(t))
		for key, member := range d.iterateMembers(v, pointer) {
			value := reflect.New(t.Elem()).Elem()
			d.decodeValue(&member.Value, jsonfile.JoinPointer(pointer, key), value)
			into.SetMapIndex(reflect.ValueOf(key), value)
		}
	case t.Kind() == reflect.Struct && kind == '{':
		d.decodeStruct(v, pointer, into)
	default:
		d.reportWrongType(v, pointer, describeType(t))
	}
}

// isCount reports whether f is a positive 32-bit integer, as srt's schema requires. Zero would be
// indistinguishable from an absent key.
func isCount(f float64) bool { return f >= 1 && f <= math.MaxInt32 && f == math.Trunc(f) }

// iterateMembers yields each key of an object once, and reports the repeats.
func (d *decoder) iterateMembers(v *hujson.Value, pointer string) func(func(string, *hujson.ObjectMember) bool) {
	return func(yield func(string, *hujson.ObjectMember) bool) {
		members := v.Value.(*hujson.Object).Members
		first := map[string]int{}
		for i := range members {
			name := members[i].Name
			key := name.Value.(hujson.Literal).String()
			if offset, repeated := first[key]; repeated && !IsNote(key) {
				at := d.File.GetPosition(offset)
				d.addProblem(Problem{Kind: DuplicateKey, Pointer: jsonfile.JoinPointer(pointer, key), Position: d.File.GetPosition(name.StartOffset),
					Message: fmt.Sprintf("key %q is also at %d:%d, and srt would drop that one; merge the two", key, at.Line, at.Column)})
				continue
			}
			first[key] = name.StartOffset
			if !yield(key, &members[i]) {
				return
			}
		}
	}
}

func (d *decoder) decodeStruct(v *hujson.Value, pointer string, into reflect.Value) {
	fields := getJSONFields(into.Type())
	for key, member := range d.iterateMembers(v, pointer) {
		at, value := jsonfile.JoinPointer(pointer, key), &member.Value
		field, known := fields[key]
		switch {
		case known && into.Type().Name() == "Filesystem" && into.Field(field).Kind() == reflect.Slice && value.Value.Kind() == '[':
			literals := into.FieldByName("Literal").FieldByName(into.Type().Field(field).Name)
			d.decodePaths(value.Value.(*hujson.Array), at, into.Field(field), literals)
		case into.Type().Name() == "Rule" && key == "path" && value.Value.Kind() == '"':
			into.Field(field).Set(reflect.ValueOf([]string{value.Value.(hujson.Literal).String()}))
		case known:
			d.decodeValue(value, at, into.Field(field))
		case !IsNote(key):
			d.handleUnknownKey(member, pointer, key, into.Type())
		}
	}
	if into.Type().Name() == "CredentialFile" {
		d.checkPath(pointer, into.FieldByName("Path").String(), false)
	}
}

func (d *decoder) decodePaths(array *hujson.Array, pointer string, patterns, literals reflect.Value) {
	var patternsAt, literalAt []int
	for i := range array.Elements {
		element, at := &array.Elements[i], pointer+"/"+strconv.Itoa(i)
		var entry LiteralEntry
		if element.Value.Kind() == '{' {
			d.decodeStruct(element, at, reflect.ValueOf(&entry).Elem())
		}
		switch {
		case element.Value.Kind() == '"':
			patterns.Set(reflect.Append(patterns, reflect.ValueOf(element.Value.(hujson.Literal).String())))
			patternsAt = append(patternsAt, element.StartOffset)
		case entry.Literal:
			literals.Set(reflect.Append(literals, reflect.ValueOf(entry.Path)))
			literalAt = append(literalAt, element.StartOffset)
		default:
			d.reportWrongType(element, at, `a path, or {"path": "...", "literal": true}`)
		}
	}
	for i, offset := range append(patternsAt, literalAt...) {
		at := pointer + "/" + strconv.Itoa(i)
		d.entries[at] = offset
		if i < len(patternsAt) {
			d.checkPath(at, patterns.Index(i).String(), false)
		} else {
			d.checkPath(at, literals.Index(i-len(patternsAt)).String(), true)
		}
	}
}

// handleUnknownKey reports a key that resembles a known one. Any other is kept in Extra for the installed
// srt's schema to validate, since a newer srt may define it.
func (d *decoder) handleUnknownKey(member *hujson.ObjectMember, pointer, key string, in reflect.Type) {
	at := jsonfile.JoinPointer(pointer, key)
	suggestion := suggestKey(pointer, key, in, d.root.Type())
	message := fmt.Sprintf("unknown key %q, which srt would ignore", key)
	extra := d.root.FieldByName("Extra")
	switch {
	case suggestion != "" && jsonfile.GetParentPointer(suggestion) == pointer:
		message += fmt.Sprintf("; write %q", suggestion[len(pointer)+1:])
	case suggestion != "":
		message += "; it belongs at " + jsonfile.FormatPointer(suggestion)
	case in == reflect.TypeFor[LiteralEntry]() || in.Name() == "Rule" || extra.Len() >= maxProblems:
	default:
		if extra.IsNil() {
			extra.Set(reflect.MakeMap(extra.Type()))
		}
		extra.SetMapIndex(reflect.ValueOf(at), reflect.ValueOf(json.RawMessage(toStandardJSON(&member.Value))))
		return
	}
	d.addProblem(Problem{Kind: UnknownKey, Pointer: at, Position: d.File.GetPosition(member.Name.StartOffset), Message: message, Suggestion: suggestion})
}

func toStandardJSON(v *hujson.Value) []byte {
	c := v.Clone()
	c.Minimize()
	return c.Pack()
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number above 0"
	case reflect.Slice:
		return "a list of " + map[reflect.Kind]string{reflect.String: "strings", reflect.Int: "numbers", reflect.Struct: "entries"}[t.Elem().Kind()]
	}
	return "an object"
}

// A LiteralEntry is a path entry that is never read as a glob.
type LiteralEntry struct {
	Path    string `json:"path"`
	Literal bool   `json:"literal"`
}
