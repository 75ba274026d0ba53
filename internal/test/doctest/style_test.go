package doctest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

// No linter has this rule: the header of an if or a switch declares what it tests, and changes nothing else.
func TestHeadersOnlyDeclare(t *testing.T) {
	files := token.NewFileSet()
	check := func(header ast.Stmt) {
		assignment, isAssignment := header.(*ast.AssignStmt)
		if header != nil && (!isAssignment || assignment.Tok != token.DEFINE) {
			t.Errorf("%v: give this statement a line of its own", files.Position(header.Pos()))
		}
	}
	Check(t, filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.IfStmt:
				check(node.Init)
			case *ast.SwitchStmt:
				check(node.Init)
			}
		}
		return nil
	}))
}
