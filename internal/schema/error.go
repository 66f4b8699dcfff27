package schema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe/kafka"
)

// Problems gathers every fault of a configuration, so that all can be fixed at once.
type Problems []error

// Add records a fault.
func (p *Problems) Add(key, problem string) {
	*p = append(*p, &kafka.ConfigError{Key: key, Problem: problem})
}

// AddUnder records the faults of a section, with the section's key before each one's own.
func (p *Problems) AddUnder(section string, faults Problems) {
	for _, fault := range faults {
		if e, ok := errors.AsType[*kafka.ConfigError](fault); ok {
			p.Add(join(section, e.Key), e.Problem)
		} else {
			p.Add(section, fault.Error())
		}
	}
}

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
		names[i] = string(choice)
		if strings.EqualFold(string(*value), names[i]) {
			*value = choice
			return
		}
	}
	p.Add(key, fmt.Sprintf("%q is not one of %s", string(*value), strings.Join(names, ", ")))
}
