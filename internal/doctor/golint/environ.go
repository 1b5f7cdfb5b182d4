package golint

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

// Environ reports giving a sandboxed command all of the caller's variables.
var Environ = newAnalyzer(lint.Environ, checkEnviron, "os", "syscall")

func checkEnviron(p *pass) {
	for _, assignment := range iterateNodes[*ast.AssignStmt](p.root) {
		for i := range min(len(assignment.Lhs), len(assignment.Rhs)) {
			env, ok := assignment.Lhs[i].(*ast.SelectorExpr)
			if ok && env.Sel.Name == "Env" && p.isSandboxed(env.X) && p.containsEnviron(assignment.Rhs[i], map[ast.Expr]bool{}) {
				p.reportFinding(env.Pos(), "%s gets all of os.Environ(), so the command sees every token, and the presets' variables are lost; append to %[1]s, or name variables in Config.AllowEnv", types.ExprString(env))
			}
		}
	}
}

// containsEnviron reports whether e may be os.Environ(), or a copy of it with more added.
func (p *pass) containsEnviron(e ast.Expr, seen map[ast.Expr]bool) bool {
	return slices.ContainsFunc(p.getSources(e), func(source ast.Expr) bool {
		call, ok := source.(*ast.CallExpr)
		if !ok || seen[source] {
			return false
		}
		seen[source] = true
		pkg, name := p.getCallee(call)
		if name == "Environ" && (pkg == "os" || pkg == "syscall") {
			return true
		}
		copies := p.getObject(call.Fun) == types.Universe.Lookup("append") || pkg == "slices" && (name == "Concat" || name == "Clone")
		return copies && slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { return p.containsEnviron(arg, seen) })
	})
}
