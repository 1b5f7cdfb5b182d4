package jsonedit

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// IsTOML reports whether Parse takes a file of this name for TOML.
func IsTOML(name string) bool { return strings.EqualFold(filepath.Ext(name), ".toml") }

// Parse reads JSON or TOML, by the file's name. TOML comes as the tree that the
// same data would have in JSON. Its strings and lists are written as JSON's are,
// so the edits of those work in both. A problem in the content is a *jsonfile.Error.
func Parse(name string, data []byte) (*jsonfile.File, error) {
	if !IsTOML(name) || len(data) > jsonfile.MaxClientSize { // jsonfile refuses what is too large
		return jsonfile.ParseUpTo(name, data, jsonfile.MaxClientSize)
	}
	text, err := jsonfile.Decode(data)
	if err != nil {
		return nil, &jsonfile.Error{Position: jsonfile.Position{File: name}, Message: err.Error()}
	}
	if err := checkTOML(name, text); err != nil {
		return nil, err
	}
	t := tomlTree{text: text, newline: "\n", indexes: map[tomlKey]int{}}
	if bytes.Contains(text, []byte("\r\n")) {
		t.newline = "\r\n"
	}
	file := jsonfile.FromTree(name, text, t.buildRoot())
	file.HasBOM = !bytes.Equal(text, data)
	return file, nil
}

// checkTOML also finds what the parser alone passes, such as a key given twice.
func checkTOML(name string, text []byte) error {
	err := toml.Unmarshal(text, new(map[string]any))
	if err == nil {
		return nil
	}
	problem := &jsonfile.Error{Position: jsonfile.Position{File: name}, Message: "not valid TOML: " + strings.TrimPrefix(err.Error(), "toml: ")}
	var decodeErr *toml.DecodeError
	if errors.As(err, &decodeErr) {
		problem.Position.Line, problem.Position.Column = decodeErr.Position()
	}
	return problem
}

// A tomlTree turns valid TOML into a tree.
type tomlTree struct {
	text    []byte
	newline string
	indexes map[tomlKey]int // of each member in its table
}

type tomlKey struct {
	table *hujson.Object
	name  string
}

func (t tomlTree) buildRoot() hujson.Value {
	root := hujson.Value{Value: &hujson.Object{}, EndOffset: len(t.text)}
	table := &root
	var parser unstable.Parser
	parser.Reset(t.text)
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = &t.resolveKey(&root, node).Value
		case unstable.ArrayTable: // no server is kept in one, so its content is dropped
			table = &hujson.Value{Value: &hujson.Object{}}
		case unstable.KeyValue:
			before := t.text[:node.Raw.Offset]
			t.assignPair(table, node, t.newline+string(before[len(bytes.TrimRight(before, " \t")):]))
		}
	}
	extendTableRanges(&root)
	return root
}

// resolveKey returns the member at a node's dotted key, and makes the tables on the way.
func (t tomlTree) resolveKey(v *hujson.Value, node *unstable.Node) (member *hujson.ObjectMember) {
	for keys := node.Key(); keys.Next(); v = &member.Value {
		key := tomlKey{v.Value.(*hujson.Object), string(keys.Node().Data)}
		if _, exists := t.indexes[key]; !exists {
			name := newLiteral(hujson.String(key.name), keys.Node().Raw)
			empty := hujson.Value{Value: &hujson.Object{}, StartOffset: name.StartOffset, EndOffset: name.EndOffset}
			t.indexes[key] = len(key.table.Members)
			key.table.Members = append(key.table.Members, hujson.ObjectMember{Name: name, Value: empty})
		}
		member = &key.table.Members[t.indexes[key]]
	}
	return member
}

// assignPair adds a pair to table. Its name's AfterExtra gets the text that must precede
// a sibling's name: separator, and the first parts of a dotted key.
func (t tomlTree) assignPair(table *hujson.Value, pair *unstable.Node, separator string) {
	member := t.resolveKey(table, pair)
	member.Name.AfterExtra = append([]byte(separator), t.text[pair.Raw.Offset:member.Name.StartOffset]...)
	member.Value = t.convertValue(pair.Value())
	member.Value.StartOffset = len(t.text) - len(bytes.TrimLeft(t.text[member.Name.EndOffset:], " \t="))
	member.Value.EndOffset = getEndOffset(pair.Raw)
}

func (t tomlTree) convertValue(node *unstable.Node) hujson.Value {
	switch node.Kind {
	case unstable.String:
		v := newLiteral(hujson.String(string(node.Data)), node.Raw)
		v.BeforeExtra = t.text[len(bytes.TrimRight(t.text[:v.StartOffset], " \t\r\n")):v.StartOffset]
		return v
	case unstable.Bool:
		return newLiteral(hujson.Literal(string(node.Data)), node.Raw)
	case unstable.Array:
		list := &hujson.Array{}
		for elements := node.Children(); elements.Next(); {
			list.Elements = append(list.Elements, t.convertValue(elements.Node()))
		}
		return hujson.Value{Value: list}
	case unstable.InlineTable:
		table := hujson.Value{Value: &hujson.Object{}, StartOffset: int(node.Raw.Offset)}
		for pairs := node.Children(); pairs.Next(); {
			t.assignPair(&table, pairs.Node(), ", ")
		}
		return table
	}
	return newLiteral(hujson.Int(0), node.Raw) // no check needs the value of a number or a date
}

func newLiteral(value hujson.Literal, raw unstable.Range) hujson.Value {
	return hujson.Value{Value: value, StartOffset: int(raw.Offset), EndOffset: getEndOffset(raw)}
}

func getEndOffset(raw unstable.Range) int { return int(raw.Offset + raw.Length) }

// extendTableRanges extends each table's EndOffset to that of its last member, as for a JSON object.
func extendTableRanges(v *hujson.Value) {
	for _, member := range IterateMembers(v) {
		extendTableRanges(&member.Value)
		v.EndOffset = max(v.EndOffset, member.Value.EndOffset)
	}
}

// AddAfter puts a key with its value, which is JSON text, after a member of an object or table.
func AddAfter(file *jsonfile.File, member *hujson.ObjectMember, key, value string) Fix {
	at := member.Value.EndOffset
	if !IsTOML(file.Name) {
		return Splice(at, at, ","+getSeparatorSpace(member.Name.BeforeExtra)+Quote(key)[0]+": "+value)
	}
	return Splice(at, at, string(member.Name.AfterExtra)+key+" = "+value)
}
