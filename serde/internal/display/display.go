// Package display writes decoded values as JSON for people to read.
package display

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
)

// Object is a JSON object whose members keep their order.
type Object []Member

// Member is a name and a value in an Object.
type Member struct {
	Name  string
	Value any
}

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, member := range o {
		if i > 0 {
			text = append(text, ',')
		}
		name, _ := JSON(member.Name) // a string always has a JSON form
		value, err := JSON(member.Value)
		if err != nil {
			return nil, err
		}
		text = append(append(append(text, name...), ':'), value...)
	}
	return append(text, '}'), nil
}

// JSON is [json.Marshal] without its escapes for HTML.
func JSON(v any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Float returns f, or its name if JSON has no such number.
func Float[F float32 | float64](f F) any {
	switch wide := float64(f); {
	case math.IsNaN(wide):
		return "NaN"
	case math.IsInf(wide, 1):
		return "Infinity"
	case math.IsInf(wide, -1):
		return "-Infinity"
	}
	return f
}

// maxZeros bounds the zeros that a scale adds, since a record may choose its own scale.
const maxZeros = 100

// Decimal returns unscaled / 10^scale, with every digit. unscaled is in two's complement, big-endian.
func Decimal(unscaled []byte, scale int) json.Number {
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	if scale < 0 || scale > maxZeros {
		return json.Number(n.String() + "e" + strconv.Itoa(-scale))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return json.Number(new(big.Rat).SetFrac(n, unit).FloatString(scale))
}
