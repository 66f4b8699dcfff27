package sasl

import (
	"errors"
	"fmt"
	"io"
)

const redacted = "[redacted]"

// Secret is a string that prints as [redacted], whether through fmt, a logger,
// JSON or YAML. The zero value is empty.
type Secret struct {
	// Where fmt does not call methods, as on an unexported field, it prints only this address.
	value *string
}

// NewSecret wraps a value.
func NewSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return Secret{&value}
}

// Reveal returns the value.
func (s Secret) Reveal() string {
	if s.IsZero() {
		return ""
	}
	return *s.value
}

// IsZero reports whether the secret is empty.
func (s Secret) IsZero() bool { return s.value == nil }

func (s Secret) String() string {
	if s.IsZero() {
		return ""
	}
	return redacted
}

// Format prints String for every verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText returns String.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes the text exactly as it is.
func (s *Secret) UnmarshalText(text []byte) error {
	if string(text) == redacted {
		return errors.New("comes from a printed config, which leaves secrets out; write the secret itself, or ${VAR}")
	}
	*s = NewSecret(string(text))
	return nil
}
