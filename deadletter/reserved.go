package deadletter

import "github.com/troupe-go/troupe/internal/envelope"

// Reserved reports whether a topic has a name that Troupe gives to some group's
// retry, replay or dead-letter topic. Such a topic holds entries, and not plain records.
func Reserved(topic string) bool { return envelope.Reserved(topic) }
