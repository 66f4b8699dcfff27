package coordinator

import "github.com/troupe-go/troupe/kafka"

// manualAssignment owns the partitions that the subscription lists, and talks to no coordinator.
type manualAssignment struct {
	*session
	current bool // what is owned matches the subscription
}

func (m *manualAssignment) settled() bool { return m.current }

func (*manualAssignment) forget(error) {}

func (m *manualAssignment) take(in input) {
	if _, ok := in.(subscribed); ok {
		m.current = false
	}
}

func (m *manualAssignment) advance() {
	m.ended = m.stopping
	if m.ended || m.current || m.view == nil {
		return
	}
	if !m.committing {
		m.resume()
	}
	target := map[kafka.TopicPartition]bool{}
	for tp := range m.owned {
		// Metadata that lags, or fails, takes nothing away.
		if numbers, listed := m.Assign[tp.Topic]; listed && numbers == nil {
			target[tp] = true
		}
	}
	for topic, numbers := range m.Assign {
		if numbers == nil {
			for number := range m.view.Topics[topic].Partitions {
				numbers = append(numbers, int32(number))
			}
		}
		for _, number := range numbers {
			target[kafka.TopicPartition{Topic: topic, Partition: number}] = true
		}
	}
	m.revokeAllBut(target)
	if m.revoking == 0 {
		m.gain(target)
		m.current = true
	}
}
