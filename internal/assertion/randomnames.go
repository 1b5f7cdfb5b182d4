package assertion

import (
	"maps"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/lazy"
)

const randomName = "(random)"

// A lineTree holds the lines of a footprint, split before each slash. The key "" marks the end of a line.
type lineTree map[string]lineTree

func newLineTree(lines []string) lineTree {
	root := lineTree{}
	for _, line := range lines {
		names := strings.Split(line, "/")
		node := root.getChild(names[0])
		for _, name := range names[1:] {
			node = node.getChild("/" + name)
		}
		node[""] = nil
	}
	return root
}

func (tree lineTree) getChild(name string) lineTree {
	if tree[name] == nil {
		tree[name] = lineTree{}
	}
	return tree[name]
}

func (tree lineTree) merge(other lineTree) {
	for name, child := range other {
		tree.getChild(name).merge(child)
	}
}

// listUniqueNames returns the path elements that tree has and other lacks.
func (tree lineTree) listUniqueNames(other lineTree) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tree)), func(name string) bool {
		_, isShared := other[name]
		return isShared || !strings.HasPrefix(name, "/")
	})
}

var digitRun = lazy.Regexp(`[0-9]+`)

// shareTemplate reports whether two names could come from one template, such as tmp.XXXXXX or run-%d.
func shareTemplate(a, b string) bool {
	return len(a) == len(b) || digitRun().ReplaceAllString(a, "0") == digitRun().ReplaceAllString(b, "0")
}

// maskRandomNames returns the lines of tree after prefix. A name is random if a
// second run has, at its position, another from the same template.
func (tree lineTree) maskRandomNames(second lineTree, prefix string) (lines []string) {
	secondNames := second.listUniqueNames(tree)
	for _, name := range tree.listUniqueNames(second) {
		index := slices.IndexFunc(secondNames, func(other string) bool { return shareTemplate(name, other) })
		if index >= 0 {
			tree.getChild("/" + randomName).merge(tree[name])
			second.getChild("/" + randomName).merge(second[secondNames[index]])
			delete(tree, name)
			secondNames = slices.Delete(secondNames, index, index+1)
		}
	}
	for name, child := range tree {
		if name == "" {
			lines = append(lines, prefix)
		} else {
			lines = append(lines, child.maskRandomNames(second[name], prefix+name)...)
		}
	}
	return lines
}
