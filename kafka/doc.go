// Package kafka has the plain data types and the errors that Troupe's packages share. It does no I/O.
//
// Most programs import it only for the broker's error codes. Each [Code] is an error, so test for one with errors.Is:
//
//	err := client.CreateTopic(ctx, troupe.TopicSpec{Name: "orders", Partitions: 6})
//	if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
//		return err
//	}
//
// Package troupe has an alias for each type that its functions take and return, and the fields are documented here:
//
//   - Records: a [Record] is read and a [Message] is sent. Both have [Headers].
//   - Places: [TopicPartition] and [Offset].
//   - The cluster: [ClusterMetadata], [TopicSpec] and [GroupDescription].
//   - Failures: [DeadLetterEntry], and errors such as [ConfigError], [RecordError] and [SetupError].
package kafka
