package kafka

import "strconv"

// Code is an error that a broker returned. Test for one with errors.Is.
type Code int16

// Error returns Kafka's name for the code, such as "ILLEGAL_GENERATION".
func (c Code) Error() string {
	if info, ok := codes[c]; ok {
		return info.name
	}
	return "KAFKA_ERROR_" + strconv.Itoa(int(c))
}

// Retriable reports whether Kafka expects the same request to succeed later.
func (c Code) Retriable() bool { return codes[c].retriable }
