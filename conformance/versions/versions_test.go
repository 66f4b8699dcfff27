// Package versions_test tries every version of every API that Troupe claims, through the public API.
package versions_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
)

// rounds lists, for each API, the rounds that send it and check what came of it.
var rounds = map[kmsg.Key][]func(*trial){
	kmsg.Produce:                   {records, transactions},
	kmsg.Fetch:                     {records, transactions},
	kmsg.ListOffsets:               {records},
	kmsg.Metadata:                  {records, topics},
	kmsg.ApiVersions:               {transactions},
	kmsg.FindCoordinator:           {classicGroup, transactions},
	kmsg.OffsetCommit:              {classicGroup},
	kmsg.OffsetFetch:               {classicGroup},
	kmsg.JoinGroup:                 {classicGroup},
	kmsg.SyncGroup:                 {classicGroup},
	kmsg.Heartbeat:                 {classicGroup},
	kmsg.LeaveGroup:                {classicGroup},
	kmsg.DescribeGroups:            {classicGroup},
	kmsg.ListGroups:                {classicGroup},
	kmsg.DeleteGroups:              {classicGroup},
	kmsg.ConsumerGroupHeartbeat:    {consumerGroup},
	kmsg.ConsumerGroupDescribe:     {consumerGroup},
	kmsg.CreateTopics:              {topics},
	kmsg.CreatePartitions:          {topics},
	kmsg.DeleteTopics:              {topics},
	kmsg.DescribeConfigs:           {topics},
	kmsg.InitProducerID:            {records, transactions},
	kmsg.AddPartitionsToTxn:        {explicitTransactions},
	kmsg.AddOffsetsToTxn:           {explicitTransactions},
	kmsg.TxnOffsetCommit:           {transactions},
	kmsg.EndTxn:                    {transactions},
	kmsg.DescribeTransactions:      {timedOutTransaction},
	kmsg.OffsetForLeaderEpoch:      {leaderChange},
	kmsg.ShareGroupHeartbeat:       {shareGroup},
	kmsg.ShareGroupDescribe:        {shareGroup},
	kmsg.ShareFetch:                {shareGroup},
	kmsg.ShareAcknowledge:          {shareGroup},
	kmsg.DescribeShareGroupOffsets: {shareGroup},
	kmsg.AlterShareGroupOffsets:    {shareGroup},
	kmsg.IncrementalAlterConfigs:   {shareGroup},
	kmsg.SASLHandshake:             {login},
	kmsg.SASLAuthenticate:          {login},
}

// sideBySide returns a way to start subtests, a few at a time, and one to wait
// for them. They mostly wait on a broker, so more run at once than there are cores.
func sideBySide(t *testing.T) (start func(string, func(*testing.T)), wait func()) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 6)
	return func(name string, test func(*testing.T)) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, test)
		})
	}, running.Wait
}

// Each version goes to the first server that can take it: real Kafka, then the oldest release that kfake poses as.
func TestEveryClaimedVersionWorks(t *testing.T) {
	servers := allServers(t)
	if servers[0].real {
		servers[0] = withSASL(t, servers[0])
	}
	start, wait := sideBySide(t)
	defer wait()
	claimed := wire.Implemented()
	for _, api := range slices.Sorted(maps.Keys(claimed)) {
		for version := claimed[api].Min; version <= claimed[api].Max; version++ {
			name := fmt.Sprintf("%s v%d", api.Name(), version)
			i := slices.IndexFunc(servers, func(s server) bool { return s.takes(api, version) })
			switch {
			case i < 0 && api == kmsg.SASLHandshake && !servers[0].real:
				start(name, func(t *testing.T) { t.Skip("only real Kafka serves this version") })
			case i < 0:
				t.Errorf("%s is claimed, but no server can try it", name)
			default:
				start(name+" on "+servers[i].name, func(t *testing.T) { tryVersion(t, servers[i], api, version) })
			}
		}
	}
}

func tryVersion(t *testing.T, s server, api kmsg.Key, version int16) {
	c, sent := s.open(t, api), new(tap)
	for _, round := range rounds[api] {
		round(newTrial(t, s, c, sent, map[string]int16{api.Name(): version}))
	}
	if got := sent.versions(api); !slices.Equal(got, []int16{version}) {
		t.Fatalf("the versions that went over the socket were %v", got)
	}
}

func TestEachReleaseWorksWithNoPins(t *testing.T) {
	servers := allServers(t)
	start, wait := sideBySide(t)
	defer wait()
	for _, s := range servers {
		for name, round := range map[string]func(*trial){"records": records, "group": classicGroup, "topics": topics, "transactions": transactions} {
			start(name+" on "+s.name, func(t *testing.T) { round(newTrial(t, s, s.open(t, kmsg.Fetch), new(tap), nil)) })
		}
	}
}
