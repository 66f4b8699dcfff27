// Package apperr makes the errors that an application hands to Troupe safe to keep. Their methods are the
// application's code: they may panic, as those of a nil pointer do, or unwrap in a circle.
package apperr

import (
	"errors"
	"fmt"
)

// maxWrapped is how many errors of one tree are looked at. A larger tree is taken for a cycle.
const maxWrapped = 100_000

// Seal returns an error with err's text, whose methods never panic. errors.Is and errors.As still find what err
// wraps. Call it on the goroutine that got err, since it runs err's methods. Seal(nil) is nil.
func Seal(err error) error {
	if _, done := err.(*sealed); done || err == nil { //nolint:errorlint // only the outermost error counts
		return err
	}
	s := &sealed{text: text(err)}
	if Walk(err, func(error) bool { return true }) {
		s.cause = err
	}
	return s
}

func text(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("an error of type %T, whose Error method panics; is it a nil pointer?", err)
		}
	}()
	return err.Error()
}

// Walk visits err and what it wraps, outermost first. It goes below an error only if visit returns true.
// It reports false if it gave up on a cycle. An Unwrap method that panics wraps nothing.
// Unlike errors.Unwrap, it sees what a sealed error wraps.
func Walk(err error, visit func(error) bool) (complete bool) {
	pending := append(make([]error, 0, 8), err)
	for visited := 0; len(pending) > 0; visited++ {
		if visited == maxWrapped {
			return false
		}
		last := len(pending) - 1
		next := pending[last]
		pending = pending[:last]
		if next != nil && visit(next) {
			pending = appendWrapped(pending, next)
		}
		if len(pending) > maxWrapped {
			return false
		}
	}
	return true
}

// appendWrapped adds what err wraps to a stack, so that the first comes off first.
func appendWrapped(stack []error, err error) (grown []error) {
	grown = stack
	defer func() { _ = recover() }()
	if s, ok := err.(*sealed); ok { //nolint:errorlint // Walk goes one error at a time
		return append(grown, s.cause)
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		branches := joined.Unwrap()
		for i := range branches {
			grown = append(grown, branches[len(branches)-1-i])
		}
		return grown
	}
	return append(grown, errors.Unwrap(err))
}

type sealed struct {
	text string
	// cause is nil if it unwraps without end.
	cause error
}

func (s *sealed) Error() string { return s.text }

func (s *sealed) Is(target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(s.cause, target)
}

func (s *sealed) As(target any) bool {
	defer func() { _ = recover() }()
	return errors.As(s.cause, target)
}
