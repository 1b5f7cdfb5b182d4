package golint

import (
	"fmt"
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/srtkit/srtkit/internal/doctor/lint"
)

// reportFinding makes a finding, unless a //srtdoctor:ignore comment covers it: one on
// its line or alone on the line above, in its function's doc comment, or ahead
// of the package clause, where ignore-package covers the other files too.
func (p *pass) reportFinding(pos token.Pos, format string, args ...any) {
	at, _ := p.root.FindByPos(pos, pos+1)
	function, _ := getDeclaration(at).Node().(*ast.FuncDecl)
	line := func(pos token.Pos) int { return p.Fset.Position(pos).Line }
	for cur := range p.root.Children() {
		file := cur.Node().(*ast.File)
		for _, group := range file.Comments {
			header := group.End() < file.Package
			if header && p.hasIgnoreDirective(group, "ignore-package") {
				return
			}
			if cur.Contains(at) && p.hasIgnoreDirective(group, "ignore") && (header || function != nil && function.Doc == group ||
				line(group.Pos()) == line(pos) || line(group.End()) == line(pos)-1 && !p.isTrailingComment(cur, group)) {
				return
			}
		}
	}
	p.Report(analysis.Diagnostic{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

func (p *pass) hasIgnoreDirective(group *ast.CommentGroup, verb string) bool {
	return slices.ContainsFunc(group.List, func(c *ast.Comment) bool {
		rest, ok := strings.CutPrefix(c.Text, "//srtdoctor:"+verb+" ")
		return ok && lint.Ignores("ignore "+rest, lint.Check(p.Analyzer.Name))
	})
}

// isTrailingComment reports whether a comment has code before it on its line.
func (p *pass) isTrailingComment(file inspector.Cursor, group *ast.CommentGroup) bool {
	tokens := p.Fset.File(group.Pos())
	start := tokens.LineStart(tokens.PositionFor(group.Pos(), false).Line)
	for cur := range file.Preorder() {
		if pos := cur.Node().Pos(); start <= pos && pos < group.Pos() {
			return true
		}
	}
	return false
}
