// Package schema treats a struct with yaml tags as a configuration schema: it
// fills one from YAML, strictly, and gives its zero fields their defaults.
package schema
