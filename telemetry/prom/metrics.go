package prom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType // a histogram ignores it
}

// define takes a name that ends in _total for a counter's, as Prometheus's conventions have it.
func define(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("troupe_"+name, help, append([]string{"client", "group"}, labels...), nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

func perPartition(name, help string, labels ...string) metric {
	return define("partition_"+name, help, append([]string{"topic", "partition"}, labels...)...)
}

var (
	reachable       = define("cluster_reachable", "Whether any broker can be reached.")
	events          = define("events_total", "Events, such as restarts, rebalances and failed commits.", "event")
	requestDuration = define("request_duration_seconds", "Time from queueing a request to its answer.", "api")
	requestFailures = define("request_failures_total", "Requests that failed as a whole.", "api")

	sentRecords   = define("producer_records_total", "Records that were acknowledged.", "topic")
	sentBytes     = define("producer_bytes_total", "Bytes that were acknowledged, after compression.", "topic")
	unsentRecords = define("producer_failed_records_total", "Records whose send failed for good.", "topic")
	sendDuration  = define("producer_batch_duration_seconds", "Time from a batch's first record to its acknowledgement.", "topic")

	up              = define("consumer_up", "1 while the consumer runs, and 0 once it has stopped with an error.")
	rebalancing     = define("consumer_rebalancing", "Whether the consumer is waiting for an assignment.")
	assigned        = define("consumer_partitions", "Partitions that the consumer owns.")
	memory          = define("consumer_memory_bytes", "Bytes that count against memory_limit.")
	pinnedMemory    = define("consumer_pinned_memory_bytes", "Bytes that stuck partitions keep outside memory_limit.")
	memoryLimit     = define("consumer_memory_limit_bytes", "The memory_limit setting.")
	fetchedBytes    = define("consumer_fetched_bytes_total", "Bytes that were fetched, before decompression.", "topic")
	handlerDuration = define("consumer_handler_duration_seconds", "Time in a handler call. Calls made in one run count at their mean.", "topic")
	handlerFailures = define("consumer_handler_failures_total", "Handler calls that returned an error, panicked or timed out.", "topic")
	skipped         = define("consumer_skipped_records_total", "Records that a policy or an operator skipped.", "topic")
	retried         = define("consumer_retried_records_total", "Records that were moved to a retry topic.", "topic")
	deadLetters     = define("consumer_dead_letters_total", "Records that were dead-lettered, by the topic that they were last read from.", "topic")
	asideFailures   = define("consumer_set_aside_failures_total", "Failed writes of a retry or a dead letter.", "topic")

	outage         = define("consumer_outage_seconds", "How long the outage has lasted, or 0 if there is none.")
	waiting        = define("consumer_waiting_partitions", "Partitions whose next handler call waits at a gate.", "gate")
	rateLimit      = define("consumer_rate_limit", "The rate_limit in force, in records a second. It exists only while there is one.")
	maxConcurrency = define("consumer_max_concurrency", "The max_concurrency in force. It exists only while there is one.")

	state      = perPartition("state", "1, with the partition's state as a label.", "state")
	position   = perPartition("position", "The oldest unfinished offset.")
	committed  = perPartition("committed_offset", "The committed offset.")
	handled    = perPartition("handled_records_total", "Records that the handler finished.")
	restarts   = perPartition("restarts_total", "Restarts of the partition's worker.")
	lag        = perPartition("lag_records", "Offsets from the position to the log's end.")
	lagTime    = perPartition("lag_seconds", "Age of the oldest unfinished record.")
	stalled    = perPartition("stalled_seconds", "How long records have waited with no progress.")
	heldOffset = perPartition("held_offset", "The offset of the record that holds the partition. It exists only while one does.")

	parkedKeys    = perPartition("parked_keys", "Keys that are parked. It exists only while some are.")
	parkedRecords = perPartition("parked_records", "Records that are parked. It exists only while some are.")
	parkedTime    = perPartition("parked_seconds", "How long the oldest parked key has been parked. It exists only while one is.")
	toRestore     = perPartition("restore_remaining_offsets", "Offsets to read before the partition delivers. It exists only during a restore.")
	timerKeys     = perPartition("timer_keys", "Keys of a keyed actor that have a timer.")
	failingTimers = perPartition("failing_timers", "Keys of a keyed actor whose timer has failed, and is being tried again.")
	lockedRecords = perPartition("locked_records", "Unfinished records that a member of a share group has. It exists only while it has some.")
)

func all() []metric {
	return []metric{
		reachable, events, requestDuration, requestFailures, sentRecords, sentBytes, unsentRecords, sendDuration,
		up, rebalancing, assigned, memory, pinnedMemory, memoryLimit, fetchedBytes, handlerDuration, handlerFailures, skipped,
		retried, deadLetters, asideFailures, outage, waiting, rateLimit, maxConcurrency,
		state, position, committed, handled, restarts, lag, lagTime, stalled, heldOffset,
		parkedKeys, parkedRecords, parkedTime, toRestore, timerKeys, failingTimers, lockedRecords,
	}
}
