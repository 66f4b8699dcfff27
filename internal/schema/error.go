package schema

import (
	"fmt"
	"strings"
)

// Error is one fault in a configuration.
type Error struct {
	// Key is the setting's path, as in YAML: "restart.partition.window".
	Key string
	// Problem says what is wrong, and what to write instead.
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("config: %s: %s", e.Key, e.Problem) }

// Problems gathers every fault of a configuration, so that all can be fixed at once.
type Problems []error

// Add records a fault.
func (p *Problems) Add(key, problem string) { *p = append(*p, &Error{Key: key, Problem: problem}) }

// Check records a fault unless ok.
func (p *Problems) Check(ok bool, key, problem string) {
	if !ok {
		p.Add(key, problem)
	}
}

// OneOf records a fault unless the value is among the choices, in any letter
// case, and gives it the choice's spelling.
func OneOf[T ~string](p *Problems, key string, value *T, choices ...T) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); strings.EqualFold(string(*value), names[i]) {
			*value = choice
			return
		}
	}
	p.Add(key, fmt.Sprintf("%q is not one of %s", string(*value), strings.Join(names, ", ")))
}
