// Package dashboard_test tries the dashboard in Chromium, in the runs against real Kafka. All tests share one browser.
package dashboard_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/rig"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of the dashboard")

// browser speaks the DevTools protocol on Chromium's pipes: JSON, with a zero byte after each message.
type browser struct {
	commands *os.File
	mu       sync.Mutex
	sent     int
	waiting  map[int]chan reply
}

type reply struct {
	ID     int
	Result json.RawMessage
	Error  *struct{ Message string }
}

type params = map[string]any

var closeBrowser = func() {}

func TestMain(m *testing.M) {
	defer func() { closeBrowser() }()
	_ = flag.Set("test.parallel", "10") // the tests mostly wait, for the page's timer and the probes
	m.Run()
}

var chromium = sync.OnceValues(func() (*browser, error) {
	profile, err := os.MkdirTemp("", "troupe-chromium")
	theirInput, commands, err2 := os.Pipe()
	replies, theirOutput, err3 := os.Pipe()
	if err := errors.Join(err, err2, err3); err != nil {
		return nil, err
	}
	defer theirInput.Close()
	defer theirOutput.Close()
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-background-timer-throttling", "--lang=en-US")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	closeBrowser = func() {
		_ = commands.Close() // which ends it
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		_ = os.RemoveAll(profile)
	}
	b := &browser{commands: commands, waiting: map[int]chan reply{}}
	go b.read(bufio.NewReader(replies))
	return b, nil
})

func (b *browser) read(replies *bufio.Reader) {
	for {
		message, err := replies.ReadBytes(0)
		var r reply
		if err != nil || json.Unmarshal(message[:len(message)-1], &r) != nil {
			return
		}
		b.mu.Lock()
		if waiter := b.waiting[r.ID]; waiter != nil {
			waiter <- r
		}
		b.mu.Unlock()
	}
}

func (b *browser) call(session, method string, p params, result any) error {
	waiter := make(chan reply, 1)
	b.mu.Lock()
	b.sent++
	b.waiting[b.sent] = waiter
	command := params{"id": b.sent, "method": method, "params": p}
	b.mu.Unlock()
	if session != "" {
		command["sessionId"] = session
	}
	message, _ := json.Marshal(command)
	if _, err := b.commands.Write(append(message, 0)); err != nil {
		return err
	}
	select {
	case r := <-waiter:
		if r.Error != nil {
			return fmt.Errorf("%s: %s", method, r.Error.Message)
		}
		return json.Unmarshal(r.Result, &result)
	case <-time.After(2 * rig.Patience):
		return fmt.Errorf("%s: Chromium does not answer", method)
	}
}

// tab is one page in a window of its own.
type tab struct {
	*browser
	t       *testing.T
	session string
}

func open(t *testing.T, url string) *tab {
	b, err := chromium()
	rig.Is(t, err, nil)
	var made struct{ TargetID, SessionID string }
	rig.Is(t, b.call("", "Target.createTarget", params{"url": url, "newWindow": true}, &made), nil)
	t.Cleanup(func() { _ = b.call("", "Target.closeTarget", params{"targetId": made.TargetID}, nil) })
	rig.Is(t, b.call("", "Target.attachToTarget", params{"targetId": made.TargetID, "flatten": true}, &made), nil)
	page := &tab{b, t, made.SessionID}
	page.do("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	page.resize(1360, 800)
	page.await(`text("#updated") === "live"`)
	return page
}

func (p *tab) do(method string, with params) {
	p.t.Helper()
	rig.Is(p.t, p.call(p.session, method, with, nil), nil)
}

func (p *tab) resize(width, height int) {
	p.do("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500})
}

// helpers are what a test's script may use.
const helpers = `const one = (s) => document.querySelector(s), all = (s) => [...document.querySelectorAll(s)], text = (s) => one(s).innerText;
	const actor = (name) => all(".actor").find((a) => a.children[1].textContent.endsWith(name));`

// eval returns a script's last value as text, or what it threw.
func (p *tab) eval(script string) string {
	var out struct {
		Result struct{ Value, Description any }
	}
	if err := p.call(p.session, "Runtime.evaluate", params{"expression": "{" + helpers + script + "}", "returnByValue": true}, &out); err != nil {
		return err.Error() // such as during a reload
	}
	if out.Result.Value == nil {
		return fmt.Sprint(out.Result.Description)
	}
	return fmt.Sprint(out.Result.Value)
}

func (p *tab) expect(conditions ...string) {
	p.t.Helper()
	for _, condition := range conditions {
		if got := p.eval(condition); got != "true" {
			p.t.Fatalf("%s is %s, on:\n%.6000s", condition, got, p.eval("document.body.innerText"))
		}
	}
}

// await waits for each condition in turn.
func (p *tab) await(conditions ...string) {
	p.t.Helper()
	deadline, poll := time.Now().Add(2*rig.Patience), time.NewTicker(200*time.Millisecond)
	defer poll.Stop()
	for _, condition := range conditions {
		for p.eval(condition) != "true" {
			if <-poll.C; time.Now().After(deadline) {
				p.expect(condition)
			}
		}
	}
}

func (p *tab) screenshot(name string) {
	if *screenshots != "" {
		var picture struct{ Data []byte }
		rig.Is(p.t, p.call(p.session, "Page.captureScreenshot", params{}, &picture), nil)
		rig.Is(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture.Data, 0o600), nil)
	}
}
