// Package conceal keeps records' contents out of error texts. Codec libraries quote
// what they could not read or write, and Troupe logs and stores a handler's errors.
package conceal

import "fmt"

type concealed struct {
	text  string
	cause error
}

func (e *concealed) Error() string { return e.text }
func (e *concealed) Unwrap() error { return e.cause }

// Errorf returns an error whose text has nothing of cause's. errors.As still finds the cause.
func Errorf(cause error, format string, args ...any) error {
	return &concealed{fmt.Sprintf(format, args...), cause}
}
