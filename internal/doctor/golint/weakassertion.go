package golint

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

// WeakProof reports a test that takes any error of a sandboxed command as proof of containment.
var WeakProof = newAnalyzer(lint.WeakProof, checkWeakAssertions)

const weakMessage = "any failure passes this check, a typo or a missing program too, so it does not prove containment; use srttest's AssertDenied, or examine the error or the output"

// evidence names calls with which a test looks at what the command did, or
// shows that it expects a failure which is not a denial.
var evidence = []string{
	"Inspect", "AssertDenied", "AssertDeniedFunc", "Stat", "Lstat", "ReadFile", "NoFileExists", "NoDirExists",
	"Kill", "Signal", "WithCancel",
}

func checkWeakAssertions(p *pass) {
	for cur, call := range iterateNodes[*ast.CallExpr](p.root) {
		method, ok := call.Fun.(*ast.SelectorExpr)
		if !ok || !p.isInTestFile(call) {
			continue
		}
		var errorCheck ast.Node
		switch pkg, name := p.getCallee(call); {
		case pkg == "os/exec" && slices.Contains([]string{"Run", "Wait", "Output", "CombinedOutput"}, name) && p.isSandboxed(method.X):
			if !p.isIntentionalFailure(method.X) && !p.isResultExamined(getDeclaration(cur), method.X) {
				errorCheck = p.findBareErrorCheck(cur)
			}
		case strings.HasSuffix(pkg, "/icmd") && name == "Assert" && len(call.Args) == 2:
			errorCheck = p.findBareStatusCheck(method.X, call.Args[1])
		}
		if errorCheck != nil && !p.hasEvidence(getDeclaration(cur)) {
			p.reportFinding(errorCheck.Pos(), weakMessage)
		}
	}
}

func (p *pass) hasEvidence(function inspector.Cursor) bool {
	for _, call := range iterateNodes[*ast.CallExpr](function) {
		if _, name := p.getCallee(call); slices.Contains(evidence, name) {
			return true
		}
	}
	return false
}

// isIntentionalFailure reports whether cmd is meant to fail, as `false` and `sh -c "exit 3"` are.
func (p *pass) isIntentionalFailure(cmd ast.Expr) bool {
	call, ok := p.getSources(cmd)[0].(*ast.CallExpr)
	return ok && slices.ContainsFunc(call.Args, func(arg ast.Expr) bool {
		text, _ := p.getConstantString(arg)
		return text == "false" || text == "sleep" || strings.Contains(text, "exit ") || strings.Contains(text, "kill ")
	})
}

// isResultExamined reports whether the test reads the command's status, or asserts
// something about a buffer that it gave the command.
func (p *pass) isResultExamined(function inspector.Cursor, cmd ast.Expr) bool {
	for use := range p.iterateUses(function, p.getObject(cmd)) {
		switch name := getSelectedName(use); name {
		case "ProcessState", "StdoutPipe", "StderrPipe":
			return true
		case "Stdout", "Stderr":
			_, right := getOperands(use.Parent().Parent().Node())
			for _, writer := range right {
				if address, ok := writer.(*ast.UnaryExpr); ok {
					writer = address.X
				}
				if p.isRead(function, p.getObject(writer), use.Parent().Parent().Node().End(), function.Node().End(), nil) {
					return true
				}
			}
		}
	}
	return false
}

// findBareErrorCheck looks at what a test does with the results of the call at cur.
// If all that it does is to check that the error is not nil, that check is returned.
func (p *pass) findBareErrorCheck(cur inspector.Cursor) ast.Node {
	left, _ := getOperands(cur.Parent().Node())
	if left == nil {
		return p.findErrorCheck(cur)
	}
	function, from := getDeclaration(cur), cur.Node().End()
	err := p.getObject(left[len(left)-1])
	// The results are this call's until the error's variable is assigned again.
	to := function.Node().End()
	var errorCheck ast.Node
	for use := range p.iterateUses(function, err) {
		if pos := use.Node().Pos(); pos > from && isAssigned(use) {
			to = pos
			break
		} else if pos > from && errorCheck == nil {
			errorCheck = p.findErrorCheck(use)
		}
	}
	if errorCheck == nil || slices.ContainsFunc(left, func(result ast.Expr) bool { return p.isRead(function, p.getObject(result), from, to, errorCheck) }) {
		return nil
	}
	return errorCheck
}

// isRead reports whether v is used between positions from and to, other than in a test message or in except.
func (p *pass) isRead(function inspector.Cursor, v types.Object, from, to token.Pos, except ast.Node) bool {
	for use := range p.iterateUses(function, v) {
		counts := from < use.Node().Pos() && use.Node().Pos() < to && !isAssigned(use)
		for outer := range use.Enclosing() {
			pkg, _ := p.getCallee(outer.Node())
			counts = counts && outer.Node() != except && pkg != "testing"
		}
		if counts {
			return true
		}
	}
	return false
}

// findErrorCheck returns the comparison or assertion that takes the error at cur, if any error would satisfy it.
func (p *pass) findErrorCheck(cur inspector.Cursor) ast.Node {
	switch parent := cur.Parent().Node().(type) {
	case *ast.CallExpr:
		pkg, name := p.getCallee(parent)
		if strings.HasPrefix(pkg, "github.com/stretchr/testify/") && slices.Contains([]string{"Error", "NotNil"}, strings.TrimSuffix(name, "f")) {
			return parent
		}
	case *ast.BinaryExpr:
		if !p.TypesInfo.Types[parent.X].IsNil() && !p.TypesInfo.Types[parent.Y].IsNil() {
			return nil
		}
		check := cur.Parent().Parent()
		if statement, ok := check.Node().(*ast.IfStmt); ok {
			onSuccess := ast.Node(statement.Body)
			if parent.Op == token.NEQ {
				onSuccess = statement.Else
			}
			if onSuccess != nil && p.failsTest(check.Child(onSuccess)) {
				return parent
			}
		}
		if _, name := p.getCallee(check.Node()); parent.Op == token.NEQ && slices.Contains([]string{"Assert", "Check", "True"}, name) {
			return check.Node()
		}
	}
	return nil
}

func (p *pass) failsTest(block inspector.Cursor) bool {
	for _, call := range iterateNodes[*ast.CallExpr](block) {
		if pkg, name := p.getCallee(call); pkg == "testing" && (strings.HasPrefix(name, "Fa") || strings.HasPrefix(name, "Error")) {
			return true
		}
	}
	return false
}

// findBareStatusCheck is onlyExpectsError for srttest's Run, whose expectation may ask for nothing but a failing status.
func (p *pass) findBareStatusCheck(result, expected ast.Expr) ast.Node {
	literal, ok := expected.(*ast.CompositeLit)
	if pkg, name := p.getCallee(ast.Unparen(result)); !ok || pkg != srttestPath || name != "Run" || p.isIntentionalFailure(result) {
		return nil
	}
	if status := findField(literal, "ExitCode"); len(literal.Elts) == 1 && status != nil && types.ExprString(status) != "0" {
		return literal
	}
	return nil
}
