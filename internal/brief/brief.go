// Package brief cuts text to what a page or a probe's answer has room for.
package brief

import "strings"

// longest is how much of an error's text is worth showing to a person.
const longest = 1000

// Text returns text, such as a handler's error, or its beginning if it is long.
func Text(text string) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
