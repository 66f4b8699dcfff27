// Package history checks a run of any Kafka client against a consumer's guarantees.
//
// A run writes down what happened as Events: in memory, or through one Writer per process, whose files Merge puts in
// order. Once it is over, another client reads the topics into a Log. A Checker takes the Log and then the events, and
// reports each Rule that was broken.
//
// A history is about one group, on topics that were empty when the run began and that the group reads from their
// beginning. Checking takes time in proportion to the deliveries, and about 16 bytes for each offset, or 20 by key.
package history
