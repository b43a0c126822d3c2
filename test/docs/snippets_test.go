package docs

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"
)

const module = "github.com/onesided/onesided/"

// implied are the packages that a fragment may use without importing them.
var implied = []string{
	"context", "errors", "fmt", "log", "math", "os", "slices", "sync", "testing", "time", "unsafe",
	"gonum.org/v1/gonum/mat",
	module + "arch", module + "comm", module + "mutex", module + "rma", module + "window", module + "window/matrix",
}

// checker type-checks snippets against the compiled packages.
type checker struct {
	files    *token.FileSet
	packages types.Importer
	prelude  *types.Package
}

func openExport(pkg string) (io.ReadCloser, error) {
	out, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", pkg).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%w: %s", err, exit.Stderr)
	} else if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(out)))
}

func newChecker(t *testing.T) *checker {
	c := &checker{files: token.NewFileSet(), prelude: types.NewPackage("snippet", "prelude")}
	c.packages = importer.ForCompiler(c.files, "gc", openExport)
	for _, name := range implied {
		pkg, err := c.packages.Import(name)
		if err != nil {
			t.Fatal(err)
		}
		c.prelude.Scope().Insert(types.NewPkgName(token.NoPos, c.prelude, path.Base(name), pkg))
	}
	f, err := parser.ParseFile(c.files, "testdata/prelude.go", nil, 0)
	if err == nil {
		err = types.NewChecker(nil, c.files, c.prelude, nil).Files([]*ast.File{f})
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// block checks a file, declarations or statements.
func (c *checker) block(file string, e excerpt) error {
	text := fmt.Sprintf("\n//line %s:%d\n%s\n", file, e.line, e.text)
	if _, err := parser.ParseFile(c.files, "", text, parser.PackageClauseOnly); err == nil {
		f, err := parser.ParseFile(c.files, "", text, 0)
		if err == nil {
			_, err = (&types.Config{Importer: c.packages}).Check("snippet", c.files, []*ast.File{f}, nil)
		}
		return err
	}
	f, err := parser.ParseFile(c.files, "", "package snippet"+text, 0)
	if err != nil {
		if f, err = parser.ParseFile(c.files, "", "package snippet; func _() error {"+text+"return nil }", 0); err != nil {
			return err
		}
	}
	return c.fragment(f)
}

// fragment checks f with those of the prelude's names that it does not declare itself.
func (c *checker) fragment(f *ast.File) error {
	var errs []error
	config := types.Config{Importer: c.packages, Error: func(err error) {
		if text := err.Error(); !strings.Contains(text, "and not used") {
			errs = append(errs, err)
		}
	}}
	alone := &types.Info{Scopes: map[ast.Node]*types.Scope{}}
	own, _ := config.Check("snippet", c.files, []*ast.File{f}, alone) // only to learn what it declares
	errs = nil

	pkg := types.NewPackage("snippet", "snippet")
	for _, name := range c.prelude.Scope().Names() {
		if own.Scope().Lookup(name) != nil || alone.Scopes[f].Lookup(name) != nil {
			continue
		}
		switch obj := c.prelude.Scope().Lookup(name).(type) {
		case *types.PkgName:
			pkg.Scope().Insert(types.NewPkgName(token.NoPos, pkg, name, obj.Imported()))
		case *types.TypeName:
			pkg.Scope().Insert(types.NewTypeName(token.NoPos, pkg, name, obj.Type()))
		default:
			pkg.Scope().Insert(types.NewVar(token.NoPos, pkg, name, obj.Type()))
		}
	}
	_ = types.NewChecker(&config, c.files, pkg, nil).Files([]*ast.File{f}) // config.Error sees them all
	return errors.Join(errs...)
}

func (c *checker) page(p page) (errs []error) {
	for _, e := range p.blocks["go"] {
		if err := c.block(p.path, e); err != nil {
			errs = append(errs, err)
		}
	}
	for _, e := range p.goCells() {
		if _, err := types.Eval(c.files, c.prelude, token.NoPos, e.text); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %s: %w", p.path, e.line, e.text, err))
		}
	}
	return errs
}

func TestSnippetsCompile(t *testing.T) {
	c := newChecker(t)
	eachPage(t, func(t *testing.T, p page) {
		for _, err := range c.page(p) {
			t.Error(err)
		}
	})

	t.Run("planted mistakes", func(t *testing.T) {
		fenced := func(code string) string { return "```go\n" + code + "\n```" }
		for text, want := range map[string]int{
			fenced("x, err := w.GetValue(0, 0)"):                              0,
			fenced("import \"fmt\"\nfunc run() { fmt.Println(rma.Sum) }"):     0,
			fenced("w.Put(src, 0)"):                                           1,
			fenced("func f() { window.Missing() }"):                           1,
			fenced("if {"):                                                    1,
			fenced("package main\nfunc main() { fmt.Println() }"):             1,
			fenced("package main\nimport \"os\""):                             1,
			"| C | Go |\n|---|---|\n| `f` | `w.Fence()`, `w.Fence(\"no\")` |": 1,
		} {
			if got := c.page(parsePage("page.md", text)); len(got) != want {
				t.Errorf("%q: want %d errors, got %v", text, want, got)
			}
		}
	})
}
