// Package bom drops the byte order mark that a text file may bring into a record or a schema.
package bom

const mark = "\ufeff"

// Trim returns text without the mark at its start, if it has one.
func Trim[T string | []byte](text T) T {
	if len(text) >= len(mark) && string(text[:len(mark)]) == mark {
		return text[len(mark):]
	}
	return text
}
