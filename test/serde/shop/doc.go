// Package shop holds the Protobuf messages of the serde tests.
package shop

//go:generate protoc -I .. --go_out=.. --go_opt=paths=source_relative ../shop/money.proto ../shop/order.proto
