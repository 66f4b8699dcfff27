package serde_test

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
)

func ExampleDecode() {
	type order struct{ Cents int }
	for _, value := range []string{`{"cents": 450}`, `{"cents": "a secret"}`} {
		fmt.Println(serde.Decode(context.Background(), serde.JSON[order](), troupe.Record{Value: []byte(value)}))
	}
	// Output:
	// {450} <nil>
	// {0} decode the value: the JSON value at byte 20 does not fit the Go type int, at the field Cents
}
