// Package schema reads srt's settings file, and drops nothing silently.
//
// settings.Settings unmarshals itself with this package, which therefore cannot
// import it. It knows the few types that need special care by their names.
package schema

import (
	"errors"
	"reflect"
	"slices"

	"github.com/srtkit/srtkit/internal/settings/jsonfile"
)

// A Document is a settings file, read as far as it can be into S, which is settings.Settings.
type Document[S any] struct {
	*decoder
	Settings S
}

type decoder struct {
	File     *jsonfile.File
	Problems []Problem // in the order of the file

	root reflect.Value // the Settings

	// entries maps the pointer of a path entry in Settings' own JSON to its
	// offset in File. They differ where literal entries are mixed in.
	entries map[string]int
}

// A ProblemKind says why srtkit refuses part of a file.
type ProblemKind string

// The kinds of Problem.
const (
	UnknownKey      ProblemKind = "unknown-key" // misspelt or misplaced
	DuplicateKey    ProblemKind = "duplicate-key"
	WrongType       ProblemKind = "wrong-type"
	IneffectivePath ProblemKind = "inert-path" // srt accepts it, and it matches nothing
)

// A Problem is a reason to refuse a settings file.
type Problem struct {
	Kind       ProblemKind
	Pointer    string // JSON pointer to the value
	Position   jsonfile.Position
	Message    string
	Suggestion string // the key's pointer or the path that was probably intended, if known
}

const maxProblems = 100

// Parse reads settings. The error is for text that is not JSON; other faults
// are in the Document's Problems.
func Parse[S any](name string, data []byte) (*Document[S], error) {
	file, err := jsonfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	d := &Document[S]{decoder: &decoder{File: file, entries: map[string]int{}}}
	d.root = reflect.ValueOf(&d.Settings).Elem()
	if file.Root.Value.Kind() == 'n' {
		d.reportWrongType(&file.Root, "", "an object")
	}
	d.decodeValue(&file.Root, "", d.root)
	d.keepExplicitZeros()
	slices.SortStableFunc(d.Problems, func(a, b Problem) int {
		return slices.Compare([]int{a.Position.Line, a.Position.Column}, []int{b.Position.Line, b.Position.Column})
	})
	return d, nil
}

// keepExplicitZeros rewrites the zero values that srt distinguishes from an absent key, which a Go struct
// cannot.
func (d *decoder) keepExplicitZeros() {
	isGiven := func(pointer string) bool {
		v := d.File.Root.Find(pointer)
		return v != nil && v.Value.Kind() != 'n'
	}
	// "disabled": false overrides "default": "allow".
	fs := d.root.FieldByName("Filesystem")
	byDefault := fs.FieldByName("Default")
	allows := byDefault.String() == "allow" || d.root.FieldByName("Default").String() == "allow"
	if allows && isGiven("/filesystem/disabled") && !fs.FieldByName("Disabled").Bool() {
		byDefault.SetString("deny")
	}
	// "noProxy": "" overrides $NO_PROXY.
	noProxy := d.root.FieldByName("Network").FieldByName("ParentProxy").FieldByName("NoProxy")
	if noProxy.IsZero() && isGiven("/network/parentProxy/noProxy") {
		noProxy.SetString(",")
	}
}

// Err returns the document's problems as one error, or nil.
func (d *decoder) Err() error {
	var errs []error
	for _, p := range d.Problems {
		errs = append(errs, &jsonfile.Error{Position: p.Position, Message: p.Message})
	}
	return errors.Join(errs...)
}

// Position returns where in the file a value of the Settings came from, given
// its pointer in the JSON that they marshal to.
func (d *decoder) Position(pointer string) jsonfile.Position {
	for _, p := range []string{pointer, jsonfile.GetParentPointer(pointer)} {
		if offset, ok := d.entries[p]; ok {
			return d.File.GetPosition(offset)
		}
	}
	return d.File.Find(pointer)
}

func (d *decoder) addProblem(p Problem) {
	if len(d.Problems) < maxProblems {
		d.Problems = append(d.Problems, p)
	}
}

func (d *decoder) checkPath(pointer, entry string, literal bool) {
	for _, p := range CheckPathEntry(pointer, entry, literal) {
		p.Position = d.Position(pointer)
		d.addProblem(p)
	}
}
