// Package check holds the rules for those settings that need more than a comparison.
// Each function adds the faults that it finds to p, under the setting's key in YAML.
// What it returns is of use only if it found none.
package check

import (
	"math"
	"time"

	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
)

// LongestOnWire is the longest duration that the protocol can carry.
const LongestOnWire = math.MaxInt32 * time.Millisecond

// Millis checks a duration that is counted in whole milliseconds.
func Millis(p *schema.Problems, key string, d time.Duration) {
	p.Check(d >= time.Millisecond && d <= LongestOnWire, key, "must be between 1ms and 596h; in Go, multiply by a unit such as time.Second")
}

// Name checks a string that is sent to the broker.
func Name(p *schema.Problems, key, name string) {
	p.Check(len(name) <= math.MaxInt16, key, "is longer than Kafka's limit of 32,767 bytes")
}

// Topic checks a topic's name.
func Topic(p *schema.Problems, key, topic string) {
	if err := kafka.CheckTopic(topic); err != nil {
		p.Add(key, err.Error())
	}
}
