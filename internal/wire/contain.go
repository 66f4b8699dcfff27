package wire

import (
	"context"
	"fmt"
	"runtime"

	"github.com/troupe-go/troupe/internal/apperr"
)

// guard calls f, and then failed if f panicked or called runtime.Goexit. The error
// names only a runtime error: any other value is the application's, and may hold a secret.
func guard(what string, f func(), failed func(error)) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if fault, ok := recover().(runtime.Error); ok {
			failed(fmt.Errorf("%s panicked: %w", what, apperr.Seal(fault)))
		} else {
			failed(fmt.Errorf("%s panicked", what))
		}
	}()
	f()
	returned = true
}

// contain calls the application's code, so that a hang, a panic or an unsound error costs only
// this call. If the result comes after ctx has ended, discard gets it.
func contain[T any](ctx context.Context, what string, call func() (T, error), discard func(T)) (T, error) {
	results, failures := make(chan T), make(chan error, 1)
	go guard(what, func() {
		result, err := call()
		if err != nil {
			failures <- apperr.Seal(err)
			return
		}
		select {
		case results <- result:
		case <-ctx.Done():
			discard(result)
		}
	}, func(err error) { failures <- err })

	var none T
	select {
	case result := <-results:
		return result, nil
	case err := <-failures:
		return none, err
	case <-ctx.Done():
		return none, fmt.Errorf("%s did not finish: %w", what, ctx.Err())
	}
}
