// Package brief cuts text to what a page or a probe's answer has room for.
package brief

import "strings"

const (
	// longest is how much of an error's text is worth showing to a person.
	longest = 1000
	gap     = " … "
	// head is the smaller part, since a wrapped error has its cause at its end.
	head = 400
	tail = longest - head - len(gap)
)

// Text returns text, such as a handler's error, or its beginning and its end if it is long.
func Text(text string) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:head], "") + gap + strings.ToValidUTF8(text[len(text)-tail:], "")
}
