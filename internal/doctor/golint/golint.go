// Package golint holds srtdoctor's analyzers of Go source.
package golint

import (
	"go/ast"
	"go/constant"
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

// Analyzers lists the analyzers, each named as its check is.
var Analyzers = []*analysis.Analyzer{SrtCLI, CmdPath, Environ, Unclosed, WeakProof, Literal}

const (
	module      = "github.com/srtkit/srtkit"
	srtexecPath = module + "/srtexec"
	srttestPath = module + "/srttest"
)

// A pass is an analysis.Pass with what every analyzer here needs.
type pass struct {
	*analysis.Pass
	root inspector.Cursor

	assigned map[types.Object][]ast.Expr // made when first needed
}

// newAnalyzer makes an analyzer that skips packages which import none of imports.
func newAnalyzer(check lint.Check, run func(*pass), imports ...string) *analysis.Analyzer {
	d, _ := lint.Describe(check)
	return &analysis.Analyzer{
		Name:     string(check),
		Doc:      "report " + d.Summary + "\n" + d.Detail,
		Requires: []*analysis.Analyzer{inspect.Analyzer},
		Run: func(p *analysis.Pass) (any, error) {
			requested := func(pkg *types.Package) bool { return slices.Contains(imports, pkg.Path()) }
			if imports == nil || slices.ContainsFunc(p.Pkg.Imports(), requested) {
				run(&pass{Pass: p, root: p.ResultOf[inspect.Analyzer].(*inspector.Inspector).Root()})
			}
			return nil, nil
		},
	}
}

// iterateNodes yields each node of one type under a cursor.
func iterateNodes[N ast.Node](under inspector.Cursor) iter.Seq2[inspector.Cursor, N] {
	return func(yield func(inspector.Cursor, N) bool) {
		for cur := range under.Preorder(*new(N)) {
			if !yield(cur, cur.Node().(N)) {
				return
			}
		}
	}
}

// getDeclaration returns the top-level declaration that cur is in.
func getDeclaration(cur inspector.Cursor) (outer inspector.Cursor) {
	for outer = range cur.Enclosing((*ast.FuncDecl)(nil), (*ast.GenDecl)(nil)) {
		continue
	}
	return outer
}

func (p *pass) isInTestFile(node ast.Node) bool {
	return strings.HasSuffix(p.Fset.File(node.Pos()).Name(), "_test.go")
}

// getCallee returns the package and name of the function or method that e calls.
func (p *pass) getCallee(e ast.Node) (pkg, name string) {
	if call, ok := e.(*ast.CallExpr); ok {
		if f, ok := typeutil.Callee(p.TypesInfo, call).(*types.Func); ok && f.Pkg() != nil {
			return f.Pkg().Path(), f.Name()
		}
	}
	return "", ""
}

// getObject returns what e names, if it is an identifier.
func (p *pass) getObject(e ast.Expr) types.Object {
	if id, ok := ast.Unparen(e).(*ast.Ident); ok {
		return p.TypesInfo.ObjectOf(id)
	}
	return nil
}

// getSources returns the expressions that a variable gets its value from, or else e.
func (p *pass) getSources(e ast.Expr) []ast.Expr {
	if p.assigned == nil {
		p.assigned = map[types.Object][]ast.Expr{}
		for cur := range p.root.Preorder((*ast.AssignStmt)(nil), (*ast.ValueSpec)(nil)) {
			left, right := getOperands(cur.Node())
			for i := range min(len(left), len(right)) {
				if v, ok := p.getObject(left[i]).(*types.Var); ok {
					p.assigned[v] = append(p.assigned[v], ast.Unparen(right[i]))
				}
			}
		}
	}
	if values := p.assigned[p.getObject(e)]; values != nil {
		return values
	}
	return []ast.Expr{ast.Unparen(e)}
}

// getOperands returns the two sides of an assignment or a var declaration.
func getOperands(node ast.Node) (left, right []ast.Expr) {
	switch n := node.(type) {
	case *ast.AssignStmt:
		return n.Lhs, n.Rhs
	case *ast.ValueSpec:
		for _, name := range n.Names {
			left = append(left, name)
		}
		return left, n.Values
	}
	return nil, nil
}

// isSandboxed reports whether e is always a command from srtexec or srttest.
func (p *pass) isSandboxed(e ast.Expr) bool {
	return !slices.ContainsFunc(p.getSources(e), func(source ast.Expr) bool {
		pkg, name := p.getCallee(source)
		return pkg != srtexecPath && pkg != srttestPath || name != "Command" && name != "CommandContext"
	})
}

// getConstantString returns the value of a constant string.
func (p *pass) getConstantString(e ast.Expr) (string, bool) {
	if value := p.TypesInfo.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value), true
	}
	return "", false
}

// iterateUses yields each use of v under a cursor, other than its declaration.
func (p *pass) iterateUses(under inspector.Cursor, v types.Object) iter.Seq[inspector.Cursor] {
	return func(yield func(inspector.Cursor) bool) {
		for cur, id := range iterateNodes[*ast.Ident](under) {
			if v != nil && p.TypesInfo.Uses[id] == v && !yield(cur) {
				return
			}
		}
	}
}

// getSelectedName returns the field or method that is taken from the expression at cur.
func getSelectedName(cur inspector.Cursor) string {
	if s, ok := cur.Parent().Node().(*ast.SelectorExpr); ok && s.X == cur.Node() {
		return s.Sel.Name
	}
	return ""
}

// isAssigned reports whether the expression at cur is the left side of an assignment.
func isAssigned(cur inspector.Cursor) bool {
	left, _ := getOperands(cur.Parent().Node())
	return slices.Contains(left, cur.Node().(ast.Expr))
}
