package wire

import "github.com/troupe-go/troupe/kafka"

// ErrorFor returns the error for a response's error code, which is nil for 0.
func ErrorFor(code int16) error {
	if code == 0 {
		return nil
	}
	return kafka.Code(code)
}
