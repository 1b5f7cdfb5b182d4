// Package callsite identifies a call by its stack, and reads from the source
// whether the loops around it have the same order in every process.
package callsite

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/assertion/testcache"
)

// A Stack is the program counters of a call and its callers.
type Stack []uintptr

// Capture returns the stack of its caller.
func Capture() Stack {
	counters := make(Stack, 100)
	return counters[:runtime.Callers(2, counters)]
}

func (s Stack) listFrames() (frames []runtime.Frame) {
	iterator := runtime.CallersFrames(s)
	for more := len(s) > 0; more; {
		var frame runtime.Frame
		frame, more = iterator.Next()
		frames = append(frames, frame)
	}
	return frames
}

// String is the same in each process that runs this executable.
func (s Stack) String() string {
	var text strings.Builder
	for _, frame := range s.listFrames() {
		fmt.Fprintf(&text, "%s:%d+%d\n", frame.Function, frame.Line, frame.PC-frame.Entry)
	}
	return text.String()
}

// An Order says whether a loop visits its elements in the same order each time.
type Order int

// The orders. Nested loops have the greatest of theirs.
const (
	NoLoop  Order = iota
	Fixed         // over a literal slice, array or number
	Unknown       // over anything else, which may have been filled from a map
	Random        // over a map
)

// A sourceFrame is the syntax around one call of a stack.
type sourceFrame struct {
	nodes []ast.Node // those that hold the call's line, innermost first
	// ownCount is how many of nodes are in the calling function. The rest are around its function literal.
	ownCount int
}

// parseFrames passes over the testing package, and the files that it cannot read.
func (s Stack) parseFrames() (parsed []sourceFrame) {
	for _, frame := range s.listFrames() {
		path := frame.File
		if !filepath.IsAbs(path) && strings.HasSuffix(path, "_test.go") { // as with -trimpath
			path = filepath.Join(testcache.PackageDir, filepath.Base(path))
		}
		if strings.HasPrefix(frame.Function, "testing.") {
			continue
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			continue
		}
		var source sourceFrame
		for node := range ast.Preorder(file) {
			firstLine := files.Position(node.Pos()).Line
			if frame.Line < firstLine || files.Position(node.End()).Line < frame.Line {
				continue
			}
			source.nodes = slices.Insert(source.nodes, 0, node)
			source.ownCount++
			// A literal that starts on the call's line may be the call's argument.
			_, isClosure := node.(*ast.FuncLit)
			if isClosure && firstLine < frame.Line {
				source.ownCount = 0
			}
		}
		parsed = append(parsed, source)
	}
	return parsed
}

// GetLoopOrder returns the order of the loops that the stack's calls are in. With
// acrossClosures, a loop around a function literal counts as well, as for t.Run.
func (s Stack) GetLoopOrder(acrossClosures bool) (order Order) {
	for _, frame := range s.parseFrames() {
		if !acrossClosures {
			frame.nodes = frame.nodes[:frame.ownCount]
		}
		for _, node := range frame.nodes {
			order = max(order, getStatementOrder(node))
		}
	}
	return order
}

// IsInUnnamedRow reports whether a call is in a loop over a map, in subtests whose
// names do not come from the loop's key or value, as when a counter names them.
func (s Stack) IsInUnnamedRow() bool {
	for _, frame := range s.parseFrames() {
		var names []ast.Expr
		for _, node := range frame.nodes {
			call, _ := node.(*ast.CallExpr)
			if call != nil && len(call.Args) == 2 && strings.HasSuffix(types.ExprString(call.Fun), ".Run") {
				names = append(names, call.Args[0])
			}
			loop, _ := node.(*ast.RangeStmt)
			if loop != nil && names != nil && getValueOrder(loop.X) == Random &&
				!slices.ContainsFunc(names, func(name ast.Expr) bool { return usesLoopVariable(name, loop) }) {
				return true
			}
		}
	}
	return false
}

// usesLoopVariable reports whether expr has a variable of loop, or one that is declared from such a variable.
func usesLoopVariable(expr ast.Node, loop *ast.RangeStmt) bool {
	for node := range ast.Preorder(expr) {
		name, _ := node.(*ast.Ident)
		if name == nil || name.Obj == nil || name.Obj.Pos() < loop.Pos() {
			continue
		}
		initializer := findInitializer(name)
		if name.Obj.Pos() < loop.Body.Pos() || initializer == nil || usesLoopVariable(initializer, loop) {
			return true
		}
	}
	return false
}

func getStatementOrder(node ast.Node) Order {
	switch loop := node.(type) {
	case *ast.RangeStmt:
		return getValueOrder(loop.X)
	case *ast.ForStmt:
		condition, ok := loop.Cond.(*ast.BinaryExpr)
		if !ok {
			return Unknown
		}
		return min(Unknown, getValueOrder(condition.Y))
	}
	return NoLoop
}

func getValueOrder(node ast.Node) Order {
	switch value := node.(type) {
	case *ast.BasicLit:
		return Fixed
	case *ast.MapType:
		return Random
	case *ast.CompositeLit:
		_, isList := value.Type.(*ast.ArrayType)
		if isList && len(value.Elts) > 0 {
			return Fixed
		}
		return max(Unknown, getValueOrder(value.Type))
	case *ast.CallExpr:
		name, _ := value.Fun.(*ast.Ident)
		if name != nil && (name.Name == "len" || name.Name == "make") {
			return getValueOrder(value.Args[0])
		}
	case *ast.Ident:
		return getValueOrder(findInitializer(value))
	}
	return Unknown
}

// findInitializer returns the expression that name is declared with in its file, or nil.
func findInitializer(name *ast.Ident) ast.Node {
	if name.Obj == nil {
		return nil
	}
	var values []ast.Expr
	index := -1
	switch declaration := name.Obj.Decl.(type) {
	case *ast.AssignStmt:
		values = declaration.Rhs
		index = slices.IndexFunc(declaration.Lhs, func(declared ast.Expr) bool { return declared.Pos() == name.Obj.Pos() })
	case *ast.ValueSpec:
		values = declaration.Values
		index = slices.IndexFunc(declaration.Names, func(declared *ast.Ident) bool { return declared.Pos() == name.Obj.Pos() })
	}
	if index < 0 || len(values) == 0 {
		return nil
	}
	return values[min(index, len(values)-1)] // One call may give all the values.
}
