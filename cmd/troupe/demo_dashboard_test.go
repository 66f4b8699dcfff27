package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestTheDemoServesItsDashboardOnLoopbackUntilInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	cmd := rootCommand()
	cmd.SetArgs([]string{"demo", "--dashboard"})
	cmd.SetOut(out)
	go func() { out.CloseWithError(cmd.ExecuteContext(ctx)) }()

	address, lines, served := regexp.MustCompile(`http://127\.0\.0\.1:\d+/`), bufio.NewScanner(printed), ""
	for lines.Scan() {
		if url := address.FindString(lines.Text()); url != "" {
			response, err := http.Get(url + "state.json")
			rig.Is(t, err, nil)
			state, err := io.ReadAll(response.Body)
			rig.Is(t, err, response.Body.Close())
			served = string(state)
			interrupt()
		}
	}
	rig.Is(t, lines.Err(), nil)
	rig.Equal(t, "the consumer is in "+served, strings.Contains(served, `"name":"billing"`), true)
}
