package gate_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func TestLiveRecordsProbeBeforeParkedOnesAndACallThatGaveNoneIsNoProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var firstFailure time.Time
		outages := gate.NewOutages(*newBreaker(0), func(telemetry.Event) {}, func(at time.Time) { firstFailure = at })
		locate := func(offset int64) (kafka.TopicPartition, int64) { return kafka.TopicPartition{}, offset }
		live, parked := outages.Gate(locate, false, func() {}), outages.Gate(locate, true, func() {})
		began := time.Now()
		parked.Judge(&gate.Call{Records: 1}, core.Classify(core.Outage(time.Second, errors.New("429"))), 0)
		expect(t, admit(parked, false) || admit(live, false), false)
		time.Sleep(time.Second)
		expect(t, admit(parked, false), false)

		diverted := &gate.Call{Records: 1}
		expect(t, gate.All{live}.Admit(diverted), "")
		expect(t, admit(parked, false), false)
		diverted.Records = 0
		live.Done(diverted)
		live.Judge(diverted, nil, 0)
		expect(t, outages.Active(), true)

		try := &gate.Call{Records: 1}
		expect(t, gate.All{parked}.Admit(try), "")
		parked.Judge(try, nil, 0)
		expect(t, outages.Active(), false)
		expect(t, firstFailure, began)
	})
}
