package troupe

import "github.com/troupe-go/troupe/internal/schema"

// ProducerConfig says how records are sent.
type ProducerConfig struct{}

func producerDefaults() ProducerConfig { return ProducerConfig{} }

func (s *settings) checkProducer(*schema.Problems) {}
