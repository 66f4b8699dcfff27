package pipeline_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

const snippetsFrame = `package snippets

import (
	"context"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

type Order struct{ ID string; Cents int64 }
type Invoice struct{ Order, Region string; Cents int64 }

func _(ctx context.Context, cfg troupe.Config) {
`

func TestTheManualsSnippetsCompile(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/pipelines.md")
	rig.Is(t, err, nil)
	source := []byte(snippetsFrame)
	for _, snippet := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(page, -1) {
		source = append(source, snippet[1]...)
	}
	file := filepath.Join(t.TempDir(), "snippets.go")
	rig.Is(t, os.WriteFile(file, append(source, "_, _, _, _ = summary, err, sink, handler\n}\n"...), 0o600), nil)
	if out, err := exec.Command("go", "build", file).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}
