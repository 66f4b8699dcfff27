// Package troupetest tests your handlers and consumers without a Kafka broker. It runs Troupe's real consumer on a
// cluster in memory, and opens no socket. Time is virtual (testing/synctest), so backoffs, timers and timeouts take
// no real time.
//
// # Testing a handler
//
// [Drive] gives a handler some messages, and returns an [Outcome] that says what became of them:
//
//	func TestBilling(t *testing.T) {
//		got := troupetest.Drive(t, troupe.Each(bill), troupetest.Values("10", "20")...)
//		if got.Finished != 2 {
//			t.Fatalf("%+v", got)
//		}
//	}
//
// [Values] and [Keyed] make the messages. If you call a handler's function yourself, [VerdictOf] tells how the
// consumer would treat its error.
//
// # Testing a consumer
//
// [Run] gives your test a [Cluster]. Feed it records, start a consumer with your own config, and check the result:
//
//	func TestABadOrderIsDeadLettered(t *testing.T) {
//		troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
//			k.Feed("orders", "10", "free", "30")
//			cfg := troupe.Config{Topics: []string{"orders"}, Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
//			c := k.Start(cfg, troupe.Each(bill))
//			c.WaitHandled()
//			c.AssertDeadLetters("free")
//		})
//	}
//
// [Cluster.Start] returns a [Consumer]. Inject faults with [Consumer.Crash], [Consumer.Rebalance] and
// [Consumer.FailCommits]. Check output with [Cluster.AssertValues], and events with [WaitEvent]. If your handler
// keeps a real socket open, use [NewCluster] in place of Run.
//
// Methods fail the test when they cannot do as asked, so call them from the test's own goroutine. Whatever they start
// is stopped when the test ends.
//
// docs/testing.md is the guide.
package troupetest
