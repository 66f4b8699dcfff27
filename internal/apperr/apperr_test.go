package apperr_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/apperr"
)

type cycle struct{}

func (cycle) Error() string   { return "round" }
func (c cycle) Unwrap() error { return c }

func TestASealedErrorKeepsItsTextAndWhatItWraps(t *testing.T) {
	path := &fs.PathError{Op: "read", Path: "orders", Err: io.EOF}
	err := apperr.Seal(fmt.Errorf("loading: %w", errors.Join(io.ErrClosedPipe, path)))
	found, _ := errors.AsType[*fs.PathError](err)
	if !strings.HasPrefix(err.Error(), "loading: ") || !errors.Is(err, io.EOF) || found != path || errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v, which wraps %v", err, found)
	}
	if apperr.Seal(nil) != nil {
		t.Error("nil became an error")
	}
}

func TestNoMethodOfASealedErrorPanicsOrLoops(t *testing.T) {
	for want, bad := range map[string]error{"*url.Error": (*url.Error)(nil), "round": cycle{}} {
		err := apperr.Seal(bad)
		_, found := errors.AsType[*fs.PathError](err)
		if !strings.Contains(err.Error(), want) || errors.Is(err, io.EOF) || found {
			t.Errorf("got %q, want it to name %q and wrap nothing", err, want)
		}
	}
}
