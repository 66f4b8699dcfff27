package rig

import (
	"errors"
	"strings"
	"testing"
)

// ErrorAs fails the test unless err is an E whose whole text has all the phrases.
func ErrorAs[E error](t testing.TB, err error, phrases ...string) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, typed)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("the error does not say %q: %v", phrase, err)
		}
	}
	return typed
}
