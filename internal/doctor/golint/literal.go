package golint

import (
	"go/ast"
	"go/build"
	"go/constant"
	"go/token"
	"go/types"
	"reflect"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/srtkit/srtkit/internal/doctor/lint"
	"github.com/srtkit/srtkit/internal/doctor/settingslint"
	"github.com/srtkit/srtkit/srtexec/settings"
)

// Literal reports a constant setting that the settings checks flag.
var Literal = newAnalyzer(lint.Literal, checkLiterals, srtexecPath)

var (
	literalOS   string
	literalSkip string
)

func init() {
	Literal.Flags.StringVar(&literalOS, "os", "", "the `system` to judge for, linux or darwin (default GOOS)")
	Literal.Flags.StringVar(&literalSkip, "skip", "", "comma-separated settings `checks` to leave out")
}

// A partialSettings holds the constant fields of a Settings, and the position of each.
type partialSettings struct {
	*pass
	settings.Settings
	at map[string]token.Pos // by JSON pointer
}

// getSection returns the part of the draft that has type t, and its pointer.
func (d *partialSettings) getSection(t types.Type) (part reflect.Value, pointer string, ok bool) {
	pkg, name := getTypeName(t)
	if pkg != module+"/srtexec/settings" {
		return part, "", false
	}
	part = reflect.ValueOf(&d.Settings).Elem()
	if name == "Settings" {
		return part, "", true
	}
	part, pointer = getChildField(part, "", name) // each section's field is named as its type is
	return part, pointer, pointer != ""
}

// getChildField returns a struct's field and its pointer, which is "" if JSON has no such key.
func getChildField(parent reflect.Value, pointer, name string) (reflect.Value, string) {
	f, _ := parent.Type().FieldByName(name)
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	if key == "" || key == "-" {
		return reflect.Value{}, ""
	}
	return parent.FieldByIndex(f.Index), pointer + "/" + key
}

func checkLiterals(p *pass) {
	p.root.Inspect([]ast.Node{(*ast.CompositeLit)(nil), (*ast.AssignStmt)(nil)}, func(cur inspector.Cursor) bool {
		d := &partialSettings{pass: p, at: map[string]token.Pos{}}
		if lit, ok := cur.Node().(*ast.CompositeLit); ok {
			if part, pointer, ok := d.getSection(p.TypesInfo.TypeOf(lit)); ok {
				d.fillValue(part, pointer, lit)
			}
		}
		left, right := getOperands(cur.Node())
		for i := range min(len(left), len(right)) {
			if s, ok := left[i].(*ast.SelectorExpr); ok {
				if part, pointer, ok := d.getSection(p.TypesInfo.TypeOf(s.X)); ok {
					d.fillField(part, pointer, s.Sel.Name, right[i])
				}
			}
		}
		if len(d.at) == 0 {
			return true
		}
		d.checkValues(getDeclaration(cur))
		return false
	})
}

func (d *partialSettings) fillField(parent reflect.Value, pointer, name string, e ast.Expr) {
	if into, at := getChildField(parent, pointer, name); at != "" {
		d.fillValue(into, at, e)
	}
}

// fillValue copies what is constant in e.
func (d *partialSettings) fillValue(into reflect.Value, pointer string, e ast.Expr) {
	value := d.TypesInfo.Types[e].Value
	lit, _ := ast.Unparen(e).(*ast.CompositeLit)
	switch kind := into.Kind(); {
	case value != nil && kind == reflect.String:
		into.SetString(constant.StringVal(value))
	case value != nil && kind == reflect.Bool:
		into.SetBool(constant.BoolVal(value))
	case value != nil && kind == reflect.Int:
		n, _ := constant.Int64Val(constant.ToInt(value))
		into.SetInt(n)
	case lit != nil && kind == reflect.Struct:
		for _, element := range lit.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				d.fillField(into, pointer, types.ExprString(pair.Key), pair.Value)
			}
		}
	case kind == reflect.Slice:
		for _, element := range getElements(e) {
			at, item := pointer+"/"+strconv.Itoa(into.Len()), reflect.New(into.Type().Elem()).Elem()
			d.fillValue(item, at, element)
			if d.at[at].IsValid() {
				into.Set(reflect.Append(into, item))
			}
		}
	default:
		return
	}
	d.at[pointer] = e.Pos()
}

// getElements returns what a slice literal holds, or what append adds.
func getElements(e ast.Expr) []ast.Expr {
	switch e := ast.Unparen(e).(type) {
	case *ast.CompositeLit:
		return e.Elts
	case *ast.CallExpr:
		if types.ExprString(e.Fun) == "append" {
			return append(getElements(e.Args[0]), e.Args[1:]...)
		}
	}
	return nil
}

// checkValues reads no file or environment variable, since go vet caches the result.
func (d *partialSettings) checkValues(function inspector.Cursor) {
	use := settingslint.Environment{OS: "linux", Runner: settingslint.Srtkit, Home: "/home/user"}
	if literalOS == "darwin" || literalOS == "" && build.Default.GOOS == "darwin" {
		use.OS, use.Home = "darwin", "/Users/user"
	}
	mentions := map[string]bool{}
	for _, id := range iterateNodes[*ast.Ident](function) {
		if v := d.TypesInfo.Uses[id]; v != nil && v.Pkg() != nil {
			mentions[v.Pkg().Path()+"."+v.Name()] = true
		}
	}
	for _, issue := range settingslint.CheckValues(d.Settings, use) {
		switch pos := d.at[issue.Pointer]; {
		case !pos.IsValid() || strings.Contains(","+literalSkip+",", ","+string(issue.Check)+","):
		case issue.Check == lint.Platform && mentions["runtime.GOOS"]: // the code knows where it runs
		case issue.Check == lint.Writable && mentions[srtexecPath+"/settings.Home"] && strings.Contains(issue.Message, `"~`): // ~ is not the user's
		default:
			d.reportFinding(pos, "%s", issue.Message)
		}
	}
}
