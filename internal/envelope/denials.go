package envelope

import (
	"sync"
	"time"
)

// deniedFor is how long a topic that the client may not see is left alone. The broker logs each denial, and
// operators alert on those lines.
const deniedFor = time.Hour

// denials remembers when the client was last refused the sight of each topic.
type denials struct {
	at sync.Map // of time.Time, by topic
}

func (d *denials) add(topic string) { d.at.Store(topic, time.Now()) }

func (d *denials) forget(topic string) { d.at.Delete(topic) }

func (d *denials) recent(topic string) bool {
	at, ok := d.at.Load(topic)
	return ok && time.Since(at.(time.Time)) < deniedFor
}
