package codecs_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"buf.build/go/hyperpb"
	vtstruct "github.com/planetscale/vtprotobuf/types/known/structpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/troupe-go/troupe/test/serde/shop"
)

// BenchmarkProtobuf decodes into a new message each time, as a handler that may keep it needs.
// vtprotobuf needs generated code, so it is timed on structpb.ListValue, for which it ships that code.
func BenchmarkProtobuf(b *testing.B) {
	for _, lines := range []int{2, 100} {
		order := &shop.Order{
			Id: "o-1", Lines: slices.Repeat([]*shop.Order_Line{{Sku: "tea", Count: 2}}, lines), Note: new("by noon"),
			Labels: map[string]string{"via": "web"}, Placed: timestamppb.New(time.UnixMilli(1.7e12)),
		}
		compiled := hyperpb.CompileMessageDescriptor(order.ProtoReflect().Descriptor())
		name := fmt.Sprintf("type=order/lines=%d/", lines)
		b.Run(name+"official", unmarshaling(order, func(value []byte) (proto.Message, error) {
			m := new(shop.Order)
			return m, proto.Unmarshal(value, m)
		}))
		b.Run(name+"hyperpb", unmarshaling(order, func(value []byte) (proto.Message, error) {
			m := hyperpb.NewMessage(compiled)
			return m, m.Unmarshal(value)
		}))

		line := &structpb.Struct{Fields: map[string]*structpb.Value{"sku": structpb.NewStringValue("tea"), "count": structpb.NewNumberValue(2)}}
		list := &structpb.ListValue{Values: slices.Repeat([]*structpb.Value{structpb.NewStructValue(line)}, lines)}
		name = fmt.Sprintf("type=list/lines=%d/", lines)
		b.Run(name+"official", unmarshaling(list, func(value []byte) (proto.Message, error) {
			m := new(structpb.ListValue)
			return m, proto.Unmarshal(value, m)
		}))
		b.Run(name+"vtprotobuf", unmarshaling(list, func(value []byte) (proto.Message, error) {
			m := new(structpb.ListValue)
			return m, (*vtstruct.ListValue)(m).UnmarshalVT(value)
		}))
	}
}

func unmarshaling(want proto.Message, unmarshal func([]byte) (proto.Message, error)) func(*testing.B) {
	return func(b *testing.B) {
		value := must(proto.Marshal(want))
		var got proto.Message
		for b.Loop() {
			got = must(unmarshal(value))
		}
		if !proto.Equal(got, want) {
			b.Fatalf("decoded %v, want %v", got, want)
		}
	}
}
