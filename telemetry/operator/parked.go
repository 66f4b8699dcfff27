package operator

import (
	"net/http"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/internal/web"
)

// defaultLimit is how many parked keys an answer lists, unless the request says.
const defaultLimit = 1000

// listing counts all the parked keys that a request covers, and lists the oldest.
type listing struct {
	Keys    int         `json:"keys"`
	Records int         `json:"records"`
	Oldest  []parkedKey `json:"oldest"`
}

type parkedKey struct {
	Consumer string `json:"consumer"`
	telemetry.ParkedKey
}

func (o command) listParked(w http.ResponseWriter, m *troupe.Monitor) error {
	matches, err := o.find(m)
	if err != nil {
		return err
	}
	list := listing{Oldest: []parkedKey{}}
	for _, c := range matches {
		for _, key := range c.Parked() {
			if !c.showKeys {
				key.Key = ""
			}
			if o.covers(key.TopicPartition) {
				list.Keys++
				list.Records += key.Records
				list.Oldest = append(list.Oldest, parkedKey{c.name, key})
			}
		}
	}
	slices.SortStableFunc(list.Oldest, func(a, b parkedKey) int { return a.Since.Compare(b.Since) })
	if o.limit < 0 {
		o.limit = defaultLimit
	}
	list.Oldest = list.Oldest[:min(int64(list.Keys), o.limit)]
	web.JSON(w, http.StatusOK, list)
	return nil
}
