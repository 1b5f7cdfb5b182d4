package golint

import (
	"go/ast"
	"go/types"
	"path"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/host"
)

// SrtCLI reports running the srt CLI through os/exec.
var SrtCLI = newAnalyzer(lint.SrtCLI, checkSrtCLI, "os/exec")

func checkSrtCLI(p *pass) {
	const message = "the srt CLI is run through os/exec, so it exits 0 on SIGTERM and its command outlives a kill; use srtexec.Command"
	for _, call := range iterateNodes[*ast.CallExpr](p.root) {
		pkg, name := p.getCallee(call)
		skip, runs := map[string]int{"Command": 0, "CommandContext": 1}[name]
		if pkg == "os/exec" && runs && len(call.Args) > skip && p.runsSrt(call.Args[skip:]) {
			p.reportFinding(call.Pos(), message)
		}
	}
	for _, literal := range iterateNodes[*ast.CompositeLit](p.root) {
		if program := findField(literal, "Path"); program != nil && isNamed(p.TypesInfo.TypeOf(literal), "os/exec", "Cmd") && p.runsSrt([]ast.Expr{program}) {
			p.reportFinding(literal.Pos(), message)
		}
	}
}

func (p *pass) runsSrt(args []ast.Expr) bool {
	var words []string
	for _, arg := range args {
		words = append(words, p.getConstantText(arg, 0))
	}
	switch program, rest := path.Base(words[0]), words[1:]; program {
	case "srt":
		// Asking for the version starts no sandbox.
		return len(rest) != 1 || !slices.Contains([]string{"--version", "-V", "--help", "-h"}, rest[0])
	case "npx", "bunx":
		return slices.ContainsFunc(rest, func(word string) bool { return strings.HasPrefix(word, host.Package) })
	case "sh", "bash":
		return len(rest) > 1 && rest[0] == "-c" && strings.HasPrefix(strings.TrimPrefix(rest[1], "exec "), "srt ")
	}
	return false
}

// getConstantText returns the constant part of the string expression e, with "?" for each unknown operand.
func (p *pass) getConstantText(e ast.Expr, depth int) string {
	const maxDepth = 4
	sources := p.getSources(e)
	if len(sources) != 1 || depth > maxDepth {
		return ""
	}
	if text, ok := p.getConstantString(sources[0]); ok {
		return text
	}
	switch source := sources[0].(type) {
	case *ast.BinaryExpr:
		unknown := func(side ast.Expr) string {
			if text := p.getConstantText(side, depth+1); text != "" {
				return text
			}
			return "?"
		}
		return unknown(source.X) + unknown(source.Y)
	case *ast.CallExpr:
		pkg, name := p.getCallee(source)
		if slices.Contains([]string{"os/exec.LookPath", "path/filepath.Join"}, pkg+"."+name) && len(source.Args) > 0 {
			return p.getConstantText(source.Args[len(source.Args)-1], depth+1)
		}
	}
	return ""
}

func findField(literal *ast.CompositeLit, name string) ast.Expr {
	for _, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok && types.ExprString(pair.Key) == name {
			return pair.Value
		}
	}
	return nil
}

// getTypeName returns the package and name of t, or of what it points to.
func getTypeName(t types.Type) (pkg, name string) {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if n, ok := types.Unalias(t).(*types.Named); ok && n.Obj().Pkg() != nil {
		return n.Obj().Pkg().Path(), n.Obj().Name()
	}
	return "", ""
}

func isNamed(t types.Type, pkg, name string) bool {
	gotPkg, gotName := getTypeName(t)
	return gotPkg == pkg && gotName == name
}

// CmdPath reports assigning Path on a sandboxed command.
var CmdPath = newAnalyzer(lint.CmdPath, checkCmdPath)

func checkCmdPath(p *pass) {
	for cur, s := range iterateNodes[*ast.SelectorExpr](p.root) {
		if s.Sel.Name == "Path" && isAssigned(cur) && p.isSandboxed(s.X) {
			p.reportFinding(s.Pos(), "%s names the launcher that enters the sandbox, and must not be replaced; pass the program to Command instead", types.ExprString(s))
		}
	}
}
