package schema

import "regexp"

// CompilePattern compiles a regular expression that must match the whole of a topic's name.
func CompilePattern(expr string) (*regexp.Regexp, error) {
	// On its own first, since "a)(b" would pass once it is wrapped.
	if _, err := regexp.Compile(expr); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + expr + `)$`)
}
