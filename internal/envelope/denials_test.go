package envelope

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestADenialIsForgottenAfterAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d denials
		d.add("a")
		time.Sleep(59 * time.Minute)
		if !d.recent("a") || d.recent("b") {
			t.Error("only the denied topic should be left alone")
		}
		time.Sleep(time.Minute)
		if d.recent("a") {
			t.Error("it should be looked for again")
		}
	})
}
