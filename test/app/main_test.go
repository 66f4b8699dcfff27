// Package app_test tests troupe.App, through the public API and on virtual time.
package app_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBroken = errors.New("broken")
	accept    = troupe.Each(func(context.Context, troupe.Record) error { return nil })
)

// virtual runs a test on a topic of two partitions with ten records each.
func virtual(t *testing.T, test func(*testing.T, *rig.Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 2)
		r.Feed(10)
		test(t, r)
	})
}

func load(t *testing.T, yaml string) (*troupe.App, error) {
	path := filepath.Join(t.TempDir(), "app.yaml")
	rig.Is(t, os.WriteFile(path, []byte(yaml), 0o600), nil)
	return troupe.LoadApp(path)
}

// loadOn loads an application whose consumers read the rig's topic.
func loadOn(r *rig.Rig, yaml string) *troupe.App {
	app, err := load(r.T.(*testing.T), "brokers: "+strings.Join(r.Brokers(), ",")+"\ntopics: ["+r.Topic+"]\n"+yaml)
	rig.Is(r.T, err, nil)
	app.Config.Dialer, app.Config.Logger = r.Dial, r.Config().Logger
	return app
}

// running is an application whose Run has been called.
type running struct {
	t      *testing.T
	cancel func()
	done   chan struct{}
	err    error
}

func start(t *testing.T, app *troupe.App) *running {
	ctx, cancel := context.WithCancel(t.Context())
	r := &running{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = app.Run(ctx)
	}()
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *running) result() error {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(5 * time.Minute):
		r.t.Fatal("the application did not stop")
	}
	return r.err
}

func (r *running) stop() error {
	r.cancel()
	return r.result()
}

func idle(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// find returns the node at a path below root, or one with no name.
func find(root supervisor.Node, path string) supervisor.Node {
	name, rest, deeper := strings.Cut(path, "/")
	for _, child := range root.Children {
		if child.Name == name && deeper {
			return find(child, rest)
		} else if child.Name == name {
			return child
		}
	}
	return supervisor.Node{}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
