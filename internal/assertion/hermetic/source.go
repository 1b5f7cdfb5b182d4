package hermetic

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srtkit/srtkit/internal/base/capture"
)

// The test log starts after init and TestMain, and does not tell Setenv from Getenv. The source shows both.

// A sourcePackage is the parsed files of one directory.
type sourcePackage struct {
	constants map[string]string
	functions map[string][]ast.Node // by name
	variables []ast.Node            // package-level declarations
}

// parsePackage returns an empty package unless one of names is quoted in dir's files.
func parsePackage(dir string, withTests bool, names []string) sourcePackage {
	p := sourcePackage{constants: map[string]string{}, functions: map[string][]ast.Node{}}
	entries, _ := os.ReadDir(dir) // A test binary may run far from its source.
	var sources [][]byte
	isMentioned := false
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".go" && (withTests || !strings.HasSuffix(entry.Name(), "_test.go")) {
			source, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			sources = append(sources, source)
			isMentioned = isMentioned || slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(source, []byte(name+`"`)) })
		}
	}
	if !isMentioned {
		return p
	}
	for _, source := range sources {
		file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
		if err == nil && (withTests || file.Name.Name != "main") { // A generator is no part of a library.
			p.addDeclarations(file)
		}
	}
	return p
}

func (p *sourcePackage) addDeclarations(file *ast.File) {
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				p.functions[decl.Name.Name] = append(p.functions[decl.Name.Name], decl)
			}
		case *ast.GenDecl:
			if decl.Tok == token.VAR {
				p.variables = append(p.variables, decl)
			}
			if decl.Tok == token.CONST {
				p.addConstants(decl)
			}
		}
	}
}

func (p *sourcePackage) addConstants(decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		spec := spec.(*ast.ValueSpec)
		for i := range min(len(spec.Names), len(spec.Values)) {
			p.constants[spec.Names[i].Name] = p.evaluateString(spec.Values[i])
		}
	}
}

func (p *sourcePackage) evaluateString(expr ast.Expr) (text string) {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		text, _ = strconv.Unquote(expr.Value)
	case *ast.Ident:
		text = p.constants[expr.Name]
	}
	return text
}

// An envCall is a call whose first argument is a constant string.
type envCall struct{ function, name string }

// listCalls returns the calls in roots, and in the package's functions that those call.
// A function literal counts with withClosures, or if it is called where it stands.
func (p *sourcePackage) listCalls(roots []ast.Node, withClosures bool) (calls []envCall) {
	isVisited := map[string]bool{}
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		call, isCall := node.(*ast.CallExpr)
		if !isCall {
			_, isClosure := node.(*ast.FuncLit)
			return withClosures || !isClosure
		}
		function := ""
		switch callee := call.Fun.(type) {
		case *ast.FuncLit:
			ast.Inspect(callee.Body, visit)
		case *ast.SelectorExpr:
			function = callee.Sel.Name
		case *ast.Ident:
			function = callee.Name
			if !isVisited[function] {
				isVisited[function] = true
				roots = append(roots, p.functions[function]...)
			}
		}
		if len(call.Args) > 0 {
			calls = append(calls, envCall{function, p.evaluateString(call.Args[0])})
		}
		return true
	}
	for i := 0; i < len(roots); i++ {
		ast.Inspect(roots[i], visit)
	}
	return calls
}

// listEarlyReads returns those of names that are passed to a function, other than
// to set them, from a variable's initialiser, from init or from TestMain.
func (p *sourcePackage) listEarlyReads(names []string) (found []string) {
	var assigned []string
	for _, call := range p.listCalls(slices.Concat(p.variables, p.functions["init"], p.functions["TestMain"]), false) {
		switch {
		case call.function == "Setenv" || call.function == "Unsetenv":
			assigned = append(assigned, call.name)
		case slices.Contains(names, call.name) && !slices.Contains(assigned, call.name) && p.mayReadEnvironment(call.function):
			found = append(found, call.name)
		}
	}
	return found
}

// mayReadEnvironment holds for a function with "env" in its name, and for one of the package's that calls such a function.
func (p *sourcePackage) mayReadEnvironment(function string) bool {
	hasEnvName := func(call envCall) bool { return strings.Contains(strings.ToLower(call.function), "env") }
	return hasEnvName(envCall{function: function}) || slices.ContainsFunc(p.listCalls(slices.Clone(p.functions[function]), false), hasEnvName)
}

// listAssignedVariables returns the variables that the test sets itself.
func (p *sourcePackage) listAssignedVariables(test string) (names []string) {
	for _, call := range p.listCalls(slices.Clone(p.functions[test]), true) {
		if call.function == "Setenv" {
			names = append(names, call.name)
		}
	}
	return names
}

// findEarlyReads returns those of names that the package in dir, or one that its tests import, reads before the tests begin.
func findEarlyReads(dir string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	tested := parsePackage(dir, true, names)
	found := tested.listEarlyReads(names)
	list := exec.Command("go", "list", "-e", "-deps", "-test", "-f", "{{if and .DepOnly (not .Standard)}}{{.Dir}}{{end}}")
	list.Dir = dir
	list.Env = append(list.Environ(), "GOPROXY=off")
	output, _ := capture.RunForOutput(list) // A test binary may run without the go command.
	dirs := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' })
	for _, importedDir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		imported := parsePackage(importedDir, false, names)
		found = append(found, imported.listEarlyReads(names)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}
