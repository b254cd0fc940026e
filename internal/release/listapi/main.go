// Listapi prints the exported declarations of the packages in the given
// folders, whatever their build tags, without comments or bodies.
package main

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	for _, dir := range os.Args[1:] {
		declarations, err := list(dir)
		if err != nil {
			log.Fatal(err)
		}
		slices.Sort(declarations)
		fmt.Printf("# %s\n\n%s\n\n", dir, strings.Join(slices.Compact(declarations), "\n"))
	}
}

func list(dir string) (declarations []string, err error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return nil, err
		}
		keepExports(file)
		for _, decl := range file.Decls {
			if !trim(decl) {
				continue
			}
			var text strings.Builder
			if err := format.Node(&text, token.NewFileSet(), decl); err != nil {
				return nil, err
			}
			declarations = append(declarations, text.String())
		}
	}
	return declarations, nil
}

// keepExports is ast.FileExports, except that it leaves no remark about hidden
// fields, and keeps interfaces whole: it would take a union for unexported.
func keepExports(file *ast.File) {
	whole := map[*ast.InterfaceType][]*ast.Field{}
	for node := range ast.Preorder(file) {
		if i, ok := node.(*ast.InterfaceType); ok {
			whole[i] = slices.Clone(i.Methods.List)
		}
	}
	ast.FileExports(file)
	for node := range ast.Preorder(file) {
		switch n := node.(type) {
		case *ast.InterfaceType:
			n.Methods.List, n.Incomplete = whole[n], false
		case *ast.StructType:
			n.Incomplete = false
		}
	}
}

// trim removes what is not API from a declaration, and reports whether any is left.
func trim(decl ast.Decl) bool {
	switch d := decl.(type) {
	case *ast.FuncDecl:
		if d.Body = nil; d.Recv == nil {
			return true
		}
		d.Recv.List[0].Names = nil
		var receiver *ast.Ident
		for node := range ast.Preorder(d.Recv) {
			if name, ok := node.(*ast.Ident); ok && receiver == nil {
				receiver = name
			}
		}
		return receiver.IsExported()
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			if v, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
				v.Values = nil
			}
		}
	}
	return true
}
