package wire_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func TestTheErrorCodeOfEveryImplementedResponseIsItsFailure(t *testing.T) {
	for key := range wire.Implemented() {
		reply := wire.Reply{Response: key.Response()}
		if err := reply.Failure(); err != nil {
			t.Errorf("%s fails with no code: %v", key.Name(), err)
		}
		if code := reflect.ValueOf(reply.Response).Elem().FieldByName("ErrorCode"); code.IsValid() {
			code.SetInt(int64(kafka.NotCoordinator))
			if !errors.Is(reply.Failure(), kafka.NotCoordinator) {
				t.Errorf("the error code of %s is ignored; add it to errorCode", key.Name())
			}
		}
	}
}
