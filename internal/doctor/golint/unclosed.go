package golint

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

// Unclosed reports a Sandbox or Instance that is never closed.
var Unclosed = newAnalyzer(lint.Unclosed, checkUnclosed)

func checkUnclosed(p *pass) {
	for cur, call := range iterateNodes[*ast.CallExpr](p.root) {
		pkg, name := p.getCallee(call)
		kind := map[string]string{"New": "Sandbox", "Open": "Instance"}[name]
		if pkg != srtexecPath || kind == "" {
			continue
		}
		left, _ := getOperands(cur.Parent().Node())
		_, dropped := cur.Parent().Node().(*ast.ExprStmt)
		switch {
		case dropped || left != nil && types.ExprString(left[0]) == "_":
			// A test does this when it expects the error.
			if !p.isInTestFile(call) {
				p.reportFinding(call.Pos(), "the %s is discarded, so it is never closed; keep it, and call its Close", kind)
			}
		case left != nil && p.isLeaked(getDeclaration(cur), p.getObject(left[0])):
			p.reportFinding(call.Pos(), "the %s is never closed, so its processes and files stay; add `defer %s.Close()`", kind, types.ExprString(left[0]))
		}
	}
}

// isLeaked reports whether v is local to a function that neither closes it nor hands it on.
func (p *pass) isLeaked(function inspector.Cursor, v types.Object) bool {
	if v, ok := v.(*types.Var); !ok || v.Kind() != types.LocalVar {
		return false
	}
	for use := range p.iterateUses(function, v) {
		switch parent := use.Parent().Node().(type) {
		case *ast.BinaryExpr: // a comparison with nil
		case *ast.SelectorExpr:
			if parent.Sel.Name == "Close" {
				return false
			}
		case *ast.AssignStmt:
			if !isAssigned(use) && (len(parent.Lhs) > 1 || types.ExprString(parent.Lhs[0]) != "_") {
				return false
			}
		default:
			return false
		}
	}
	return true
}
