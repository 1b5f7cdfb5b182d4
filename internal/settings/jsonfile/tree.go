package jsonfile

import "github.com/tailscale/hujson"

// FromTree returns a File for text in another syntax, whose values the caller
// has put in a tree with their offsets.
func FromTree(name string, text []byte, root hujson.Value) *File {
	f := &File{Name: name, Text: text, Root: root, lineStarts: []int{0}}
	for i, c := range text {
		if c == '\n' {
			f.lineStarts = append(f.lineStarts, i+1)
		}
	}
	return f
}
