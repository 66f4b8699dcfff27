// Package docs_test checks the README, docs/ and the package comments: their Go compiles, and their links lead somewhere.
package docs_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/doc/comment"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

const module = "github.com/troupe-go/troupe"

func pages(t *testing.T) map[string]string {
	docs, _ := filepath.Glob("../../docs/*.md")
	top, _ := filepath.Glob("../../*.md")
	texts := map[string]string{}
	for _, name := range append(docs, top...) {
		text, err := os.ReadFile(name)
		rig.Is(t, err, nil)
		texts[name] = string(text)
	}
	return texts
}

// packageComments returns the code blocks in the comments of the packages that users import, as the text of pages.
func packageComments(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pkg := range importable {
		dir, ours := strings.CutPrefix(pkg, module)
		if !ours {
			continue
		}
		names, _ := filepath.Glob("../.." + dir + "/*.go")
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.PackageClauseOnly|parser.ParseComments)
			rig.Is(t, err, nil)
			for _, block := range new(comment.Parser).Parse(file.Doc.Text()).Content {
				if code, ok := block.(*comment.Code); ok && !strings.HasPrefix(code.Text, "import ") {
					texts["package-"+path.Base(pkg)] += "```go\n" + code.Text + "```\n"
				}
			}
		}
	}
	return texts
}

// given is what a snippet may take from the reader's own program.
const given = `
var (
	ctx       context.Context
	cfg       troupe.Config
	client    *troupe.Client
	handler   troupe.Handler
	r         troupe.Record
	mux       *http.ServeMux
	bill      func(context.Context, troupe.Record) error
	newTotals func() *keyed.Actors[int]
	authorize func(*http.Request) error

	schemas     *registry.Client
	orderSchema string
	billOrder   func(context.Context, serde.Record[Order]) error
)

type (
	Order   struct { ID string; Cents int64 }
	Invoice struct { Order, Region string; Cents int64 }
)
`

var importable = []string{
	"context", "database/sql", "encoding/json", "errors", "fmt", "log", "log/slog", "net/http", "os", "testing", "time",
	"github.com/asynkron/protoactor-go/actor", "go.opentelemetry.io/otel/sdk/metric",
	"github.com/prometheus/client_golang/prometheus", "github.com/prometheus/client_golang/prometheus/promhttp",
	module, module + "/deadletter", module + "/kafka", module + "/keyed", module + "/keyed/disk", module + "/keyed/store", module + "/pipeline", module + "/troupetest",
	module + "/serde", module + "/serde/anyjson", module + "/serde/avro", module + "/serde/jsonschema", module + "/serde/protobuf",
	module + "/serde/registry", module + "/test/serde/shop",
	module + "/telemetry", module + "/telemetry/dashboard", module + "/telemetry/health",
	module + "/telemetry/operator", module + "/telemetry/otelmetrics", module + "/telemetry/prom", module + "/telemetry/serve", module + "/telemetry/tracing",
	module + "/telemetry/prom/dlqprom", module + "/keyed/store/storetest", module + "/sasl", module + "/supervisor",
}

// program makes a file of a snippet, which is a file already, or declarations, or statements.
func program(t *testing.T, snippet string) string {
	if strings.HasPrefix(snippet, "package ") {
		return snippet
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+snippet, 0); err != nil {
		body, err := parser.ParseExpr("func() {\n" + snippet + "}")
		rig.Is(t, err, nil)
		for _, statement := range body.(*ast.FuncLit).Body.List {
			if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
				for _, name := range assign.Lhs {
					snippet += fmt.Sprintf("_ = %s\n", name)
				}
			}
		}
		snippet = "func _() error {\n" + snippet + "return nil\n}\n"
	}
	file := "package p\n"
	for _, pkg := range importable {
		if regexp.MustCompile(`[^\w."]` + path.Base(pkg) + `\.[A-Z]`).MatchString(given + snippet) {
			file += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return file + given + snippet
}

func TestEverySnippetCompiles(t *testing.T) {
	dir, overlay := t.TempDir(), map[string]string{}
	var packages []string
	texts := pages(t)
	maps.Copy(texts, packageComments(t))
	for name, text := range texts {
		if name == tutorial {
			continue // its snippets are the files of one program, which has a test of its own
		}
		for i, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			pkg := fmt.Sprintf("%s-%d", strings.TrimSuffix(filepath.Base(name), ".md"), i+1)
			source := filepath.Join(dir, pkg+".go")
			rig.Is(t, os.WriteFile(source, []byte(program(t, block[1])), 0o600), nil)
			overlay[filepath.Join(pkg, "snippet.go")], packages = source, append(packages, "./"+pkg)
		}
	}
	if len(packages) == 0 {
		t.Fatal("no snippet was found")
	}
	compile(t, overlay, packages...)
}

// compile is quicker than go build, which would also link each program.
func compile(t *testing.T, overlay map[string]string, packages ...string) {
	goWith(t, overlay, "list", append([]string{"-export"}, packages...)...)
}

// goWith runs a go command that sees the overlay's files as if they were in this directory.
func goWith(t *testing.T, overlay map[string]string, command string, args ...string) {
	text, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	rig.Is(t, err, nil)
	file := filepath.Join(t.TempDir(), "overlay.json")
	rig.Is(t, os.WriteFile(file, text, 0o600), nil)
	cmd := exec.CommandContext(t.Context(), "go", append([]string{command, "-overlay", file}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

const tutorial = "../../docs/tutorial.md"

// Each of the tutorial's snippets is a file, which its first line names. A later one of the same name replaces it.
func TestTheTutorialsServiceBuildsAtEachStepAndPassesItsTest(t *testing.T) {
	dir, overlay := t.TempDir(), map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(?:go|yaml)\n((?://|#) (\\S+)\n.*?)```").FindAllStringSubmatch(pages(t)[tutorial], -1) {
		name := block[2]
		rig.Is(t, os.WriteFile(filepath.Join(dir, name), []byte(block[1]), 0o600), nil)
		overlay[filepath.Join("shop", name)] = filepath.Join(dir, name)
		switch name {
		case "main.go":
			compile(t, overlay, "./shop")
		case "troupe.yaml":
			_, err := troupe.LoadConfig(filepath.Join(dir, name))
			rig.Is(t, err, nil)
		}
	}
	binary := filepath.Join(dir, "shop.test")
	goWith(t, overlay, "test", "-c", "-vet=off", "-o", binary, "./shop")
	run := exec.CommandContext(t.Context(), binary, "-test.v")
	run.Dir = dir
	if output, err := run.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestEveryLinkLeadsToAFile(t *testing.T) {
	for name, text := range pages(t) {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+)[)#]`).FindAllStringSubmatch(prose, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(name), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestEveryLinkToASectionLeadsToAHeading(t *testing.T) {
	texts, sections := pages(t), map[string]bool{}
	for name, text := range texts {
		texts[name] = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(texts[name], -1) {
			words := regexp.MustCompile(`[^\pL\pN_ -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			sections[name+"#"+strings.ReplaceAll(words, " ", "-")] = true
		}
	}
	for name, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+\.md)?(#[^)]+)\)`).FindAllStringSubmatch(text, -1) {
			page := name
			if link[1] != "" {
				page = filepath.Join(filepath.Dir(name), link[1])
			}
			if !sections[page+link[2]] {
				t.Errorf("%s: %s has no section %s", name, page, link[2])
			}
		}
	}
}
