// Package api_test checks that no type of an internal package is part of the supported API.
package api_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

const module = "github.com/troupe-go/troupe"

func isInternal(path string) bool {
	return strings.HasPrefix(path, module) && strings.Contains(path+"/", "/internal/")
}

// load compiles the module, and returns the packages that an application can import.
func load(t *testing.T) (supported []string, _ types.Importer) {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{if .GoFiles}}{{.ImportPath}} {{.Name}} {{.Export}}{{end}}", module+"/...")
	list.Stderr = t.Output()
	output, err := list.Output()
	rig.Is(t, err, nil)
	exports := map[string]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		path, name := fields[0], fields[1]
		exports[path] = fields[2]
		if strings.HasPrefix(path, module) && !isInternal(path) && name != "main" {
			supported = append(supported, path)
		}
	}
	return supported, importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// leaks lists the exported names of pkg through which something of an internal package can be reached.
func leaks(pkg *types.Package) (names []string) {
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) && (search{}).reaches(pkg.Scope().Lookup(name).Type()) {
			names = append(names, name)
		}
	}
	return names
}

// search follows what an application can see of a type. It holds the types that it has visited.
type search map[types.Type]bool

func (s search) reaches(t types.Type) bool {
	if s[t] {
		return false
	}
	s[t] = true
	switch t := t.(type) {
	case *types.Alias:
		return declaredInternally(t.Obj()) || s.reaches(t.Rhs())
	case *types.Named:
		return declaredInternally(t.Obj()) || slices.ContainsFunc(slices.Collect(t.TypeArgs().Types()), s.reaches) ||
			s.anyMember(slices.Collect(t.Methods())) || s.reaches(t.Underlying())
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool {
			return s.member(f) || f.Embedded() && s.promotes(f.Type())
		})
	case *types.Interface:
		return s.anyMember(slices.Collect(t.Methods()))
	case *types.Signature:
		return s.reaches(t.Params()) || s.reaches(t.Results())
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(t.Variables()), func(v *types.Var) bool { return s.reaches(v.Type()) })
	case *types.Map:
		return s.reaches(t.Key()) || s.reaches(t.Elem())
	case interface{ Elem() types.Type }:
		return s.reaches(t.Elem())
	}
	return false
}

// promotes checks an embedded field whose own name cannot be used, so that only its fields and methods can.
func (s search) promotes(t types.Type) bool {
	named, is := types.Unalias(t).(*types.Named)
	if !is {
		return s.reaches(t)
	}
	return s.anyMember(slices.Collect(named.Methods())) || s.reaches(named.Underlying())
}

func (s search) anyMember(methods []*types.Func) bool {
	return slices.ContainsFunc(methods, func(m *types.Func) bool { return s.member(m) })
}

// member checks a field or a method.
func (s search) member(m types.Object) bool {
	return m.Exported() && (declaredInternally(m) || s.reaches(m.Type()))
}

func declaredInternally(o types.Object) bool { return o.Pkg() != nil && isInternal(o.Pkg().Path()) }

func TestNoSupportedPackageExposesAnInternalType(t *testing.T) {
	supported, imports := load(t)
	if !slices.Contains(supported, module) {
		t.Fatalf("the root is not among %v", supported)
	}
	for _, path := range supported {
		pkg, err := imports.Import(path)
		rig.Is(t, err, nil)
		for _, name := range leaks(pkg) {
			t.Errorf("%s.%s exposes an internal type; wrap it, or define it in package kafka", path, name)
		}
	}
}

func TestEachKindOfLeakIsFound(t *testing.T) {
	const source = `package p
import ("iter"; "github.com/troupe-go/troupe/internal/keyfile"; "github.com/troupe-go/troupe/internal/wire")
type Alias = wire.Batch
type Argument func() iter.Seq[wire.Batch]
type Embeds struct{ hidden }
type EmbedsAlias struct{ batch }
type Field struct{ Batches map[string][]*wire.Batch }
type Inherits keyfile.File
type Interface interface{ Take(wire.Batch) }
type Method struct{}
func (*Method) Batch() (b wire.Batch) { return b }
var Variable wire.Batch

type hidden struct{ wire.Batch }
type batch = wire.Batch
type Opaque wire.Batch
type Wraps struct{ batch wire.Batch }
`
	_, imports := load(t)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	rig.Is(t, err, nil)
	pkg, err := (&types.Config{Importer: imports}).Check(module+"/p", files, []*ast.File{file}, nil)
	rig.Is(t, err, nil)
	rig.Equal(t, "the leaks", strings.Join(leaks(pkg), " "), "Alias Argument Embeds EmbedsAlias Field Inherits Interface Method Variable")
}
