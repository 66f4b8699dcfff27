package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
)

// Subscription parses topics, topic_pattern and assign. The result shares no memory with them.
func Subscription[P ~[]int32](p *schema.Problems, topics []string, pattern string, assign map[string]P) coordinator.Subscription {
	sub := coordinator.Subscription{Topics: slices.Clone(topics)}
	grouped := len(topics) > 0 || pattern != ""
	p.Check(grouped || len(assign) > 0, "topics", "is required, or else topic_pattern or assign")
	p.Check(!grouped || len(assign) == 0, "assign", "cannot be combined with topics or topic_pattern")
	for _, topic := range topics {
		Topic(p, "topics", topic)
	}
	if pattern != "" {
		compiled, err := schema.CompilePattern(pattern)
		if err != nil {
			p.Add("topic_pattern", err.Error())
		}
		sub.Pattern = compiled
	}
	if len(assign) > 0 {
		sub.Assign = map[string][]int32{}
	}
	for topic, partitions := range assign {
		Topic(p, "assign", topic)
		p.Check(partitions == nil || len(partitions) > 0 && slices.Min(partitions) >= 0, "assign", fmt.Sprintf("give %q partition numbers from 0, or all", topic))
		sub.Assign[topic] = slices.Clone(partitions)
	}
	return sub
}

// StartOffsets parses start_offsets.
func StartOffsets(p *schema.Problems, byTopic map[string]map[int32]int64) map[kafka.TopicPartition]int64 {
	starts := map[kafka.TopicPartition]int64{}
	for topic, offsets := range byTopic {
		for partition, offset := range offsets {
			p.Check(partition >= 0 && offset >= 0, "start_offsets", "partitions and offsets must not be negative")
			starts[kafka.TopicPartition{Topic: topic, Partition: partition}] = offset
		}
	}
	return starts
}

// Assignors finds each name among the custom assignors, and then among the built-in ones.
// With nil names, it returns the custom ones.
func Assignors(p *schema.Problems, names []string, custom []assignor.Assignor) (chosen []assignor.Assignor) {
	const key = "membership.assignors"
	known := assignor.Names()
	for _, a := range custom {
		p.Check(a.Name != "" && a.Assign != nil, key, "a custom assignor needs a Name and an Assign function")
		known = append(known, a.Name)
	}
	if names == nil {
		return custom
	}
	p.Check(len(names) > 0, key, "is empty; leave it out, or choose from "+strings.Join(known, ", "))
	for _, name := range names {
		schema.OneOf(p, key, &name, known...)
		a, _ := assignor.Builtin(name)
		if i := slices.IndexFunc(custom, func(a assignor.Assignor) bool { return a.Name == name }); i >= 0 {
			a = custom[i]
		}
		chosen = append(chosen, a)
	}
	return chosen
}
