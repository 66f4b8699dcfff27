package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// Parked is what one partition has in its parked topic.
type Parked struct {
	Keys    int `json:"keys"`
	Records int `json:"records"`
	// Oldest lists the keys that have been parked the longest, ten at most.
	Oldest []ParkedKey `json:"oldest,omitempty"`
}

// ParkedKey is a key whose records wait in the parked topic, or one record that is parked alone.
type ParkedKey struct {
	// TopicPartition and Offset are where its oldest record was read from. Together they name the key to an operator.
	kafka.TopicPartition
	Offset int64 `json:"offset"`
	// Key may hold any bytes. A snapshot leaves it empty unless show_keys is set.
	Key     string `json:"key,omitempty"`
	Records int    `json:"records"`
	// Since is when it was parked, and Due when its oldest record is next tried.
	Since time.Time `json:"since"`
	Due   time.Time `json:"due"`
	// Attempts counts the failures of its oldest record, and Error is the latest.
	Attempts int    `json:"attempts"`
	Error    string `json:"error"`
	// Draining is set once a record has passed, and the rest are following.
	Draining bool `json:"draining,omitempty"`
}

// KeyParked reports that a record is out of attempts, and that it and the later records of its key wait in the parked topic.
type KeyParked struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set.
	Key      string
	Attempts int
	Err      error
}

// Kind implements Event.
func (KeyParked) Kind() Kind {
	return Kind{"key_parked", zap.WarnLevel, "a key is parked: its records wait in order, and other keys go on"}
}

// KeyResumed reports that a key has no parked record left. Offset is that of the last one.
type KeyResumed struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set.
	Key       string
	ParkedFor time.Duration
}

// Kind implements Event.
func (KeyResumed) Kind() Kind {
	return Kind{"key_resumed", zap.InfoLevel, "a parked key is live again"}
}

// ParkedRestored reports the parked keys that a partition has taken over.
type ParkedRestored struct {
	kafka.TopicPartition
	Keys, Records int
	Took          time.Duration
}

// Kind implements Event.
func (ParkedRestored) Kind() Kind {
	return Kind{"parked_restored", zap.InfoLevel, "the partition has parked keys from an earlier owner"}
}
