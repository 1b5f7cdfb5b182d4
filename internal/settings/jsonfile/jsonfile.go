// Package jsonfile parses JSON that may have a byte order mark, comments or trailing commas, and records the
// position of every value.
package jsonfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/printable"
	"github.com/srtkit/srtkit/internal/base/privatefd"
)

// Limits, far above any real configuration file.
const (
	MaxSize  = 1 << 20
	MaxDepth = 64

	// MaxClientSize is for the files of MCP clients, which also hold their history.
	MaxClientSize = 64 << 20
)

// A File is a parsed JSON document.
type File struct {
	Name   string
	Text   []byte // UTF-8, without a byte order mark
	HasBOM bool
	Root   hujson.Value

	lineStarts []int
}

// A Position is a location in a file. Line and Column are 1-based, and Column counts bytes.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// An Error is a problem at a Position.
type Error struct {
	Position Position
	Message  string
}

func (e *Error) Error() string { return printable.EscapeLine(e.Position.String() + ": " + e.Message) }

// ReadBytes returns the content of path, or its first MaxSize+1 bytes.
func ReadBytes(path string) ([]byte, error) { return ReadBytesUpTo(path, MaxSize) }

// ReadBytesUpTo returns the content of path, or its first maxSize+1 bytes.
func ReadBytesUpTo(path string, maxSize int) (data []byte, err error) {
	read := func() error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, int64(maxSize)+1))
		return err
	}
	if info, statErr := os.Stat(path); statErr == nil && info.Mode().IsRegular() {
		err = privatefd.Run(read)
	} else { // a pipe, such as that of a process substitution, has no locks to lose
		err = read()
	}
	return data, err
}

// Decode turns the bytes of a text file into UTF-8, following its byte order mark.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

var syntaxError = lazy.Regexp(`(?s)^hujson: line (\d+), column (\d+): (.*)`)

// Parse parses data. A problem in the content is an *Error.
func Parse(name string, data []byte) (*File, error) { return ParseUpTo(name, data, MaxSize) }

// ParseUpTo is Parse with a limit of maxSize bytes.
func ParseUpTo(name string, data []byte, maxSize int) (*File, error) {
	if len(data) > maxSize {
		return nil, &Error{Position{File: name}, fmt.Sprintf("the file is over the limit of %d MiB", maxSize>>20)}
	}
	text, err := Decode(data)
	if err != nil {
		return nil, &Error{Position{File: name}, err.Error()}
	}
	f := &File{Name: name, Text: text, HasBOM: !bytes.Equal(text, data), lineStarts: []int{0}}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			// A guessed encoding could turn a deny rule into another path.
			return nil, &Error{f.GetPosition(i), "the text is not UTF-8; save the file as UTF-8"}
		}
		i += size
		if r == '\n' {
			f.lineStarts = append(f.lineStarts, i)
		}
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, &Error{f.GetPosition(0), "the file is empty; write a JSON object, or delete the file"}
	}
	if at := findExcessNesting(text); at >= 0 {
		return nil, &Error{f.GetPosition(at), fmt.Sprintf("values are nested more than %d deep", MaxDepth)}
	}
	// hujson wants a line comment to end in a newline, even the file's last.
	f.Root, err = hujson.Parse(append(slices.Clip(text), '\n'))
	if err != nil {
		problem := &Error{Position{File: name}, err.Error()}
		if m := syntaxError().FindStringSubmatch(err.Error()); m != nil {
			line, _ := strconv.Atoi(m[1])
			column, _ := strconv.Atoi(m[2])
			problem.Position = Position{name, line, column}
			if line > len(f.lineStarts) {
				problem.Position = f.GetPosition(len(text))
			}
			problem.Message = "not valid JSON: " + m[3] + "; check the commas, quotes and brackets here"
			if strings.Contains(m[3], "invalid literal") { // hujson quotes the value, which may be a token
				problem.Message = `not valid JSON: invalid value; put text in straight double quotes, and write a backslash as \\`
			}
		}
		return nil, problem
	}
	f.Root.AfterExtra = f.Root.AfterExtra[:len(f.Root.AfterExtra)-1]
	return f, nil
}

// findExcessNesting returns the offset at which nesting passes MaxDepth, or -1. It runs
// first because the parser recurses.
func findExcessNesting(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '[' || c == '{':
			depth++
			if depth > MaxDepth {
				return i
			}
		case c == ']' || c == '}':
			depth--
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '/' && i+1 < len(text):
			closer := map[byte]string{'/': "\n", '*': "*/"}[text[i+1]]
			length := bytes.Index(text[i+2:], []byte(closer))
			if closer == "" || length < 0 {
				return -1 // the parser stops here too
			}
			i += 1 + length + len(closer)
		}
	}
	return -1
}

// GetPosition returns the position of a byte offset in Text.
func (f *File) GetPosition(offset int) Position {
	line, _ := slices.BinarySearch(f.lineStarts, offset+1)
	return Position{f.Name, line, offset - f.lineStarts[line-1] + 1}
}

// Find returns the position of the value at a JSON pointer, or of its nearest
// ancestor that is in the file.
func (f *File) Find(pointer string) Position {
	for ; pointer != ""; pointer = GetParentPointer(pointer) {
		if v := f.Root.Find(pointer); v != nil {
			return f.GetPosition(v.StartOffset)
		}
	}
	return f.GetPosition(f.Root.StartOffset)
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// JoinPointer returns the JSON pointer to a key of the object at pointer.
func JoinPointer(pointer, key string) string { return pointer + "/" + pointerEscaper.Replace(key) }

// FormatPointer formats a JSON pointer in dotted notation: "filesystem.denyRead.0".
func FormatPointer(pointer string) string {
	return strings.NewReplacer("/", ".", "~1", "/", "~0", "~").Replace(strings.TrimPrefix(pointer, "/"))
}

// GetParentPointer returns the JSON pointer to what holds the value at pointer.
func GetParentPointer(pointer string) string {
	return pointer[:max(0, strings.LastIndexByte(pointer, '/'))]
}
