package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde/internal/frame"
)

// ErrUnknownSchema is the error of a record whose schema the registry does not have.
var ErrUnknownSchema = errors.New("the registry has no schema of that id")

// scopedID is an id with the subject that it was met under. Each of a registry's
// contexts has its own ids, and the registry finds the context by the subject.
type scopedID struct {
	id      frame.ID
	subject string
}

// lookup is the search for one id's schema, which all who need it share.
type lookup struct {
	done chan struct{} // closed once the rest is set
	registered
	err error
}

// find returns a finished lookup. Its error is ErrUnknownSchema or serde.ErrUnavailable.
func (c *Client) find(ctx context.Context, id scopedID) (*lookup, error) {
	c.mu.Lock()
	l := c.lookups[id]
	if l == nil && c.life.Err() == nil {
		l = &lookup{done: make(chan struct{})}
		c.lookups[id] = l
		c.running.Go(func() { c.run(id, l) })
	}
	c.mu.Unlock()
	if l == nil {
		return nil, unavailable(errClosed)
	}
	select {
	case <-l.done:
		return l, l.err
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	case <-time.After(c.cfg.Wait):
		c.mu.Lock()
		defer c.mu.Unlock()
		return nil, unavailable(cmp.Or(c.trouble, fmt.Errorf("it has not answered in %v", c.cfg.Wait)))
	}
}

func (c *Client) run(id scopedID, l *lookup) {
	defer close(l.done)
	stored, err := c.byID(c.life, id)
	if refused(err, sr.ErrSchemaNotFound) {
		// A server can lag behind the one that has just given a producer this id. A
		// run of records with one dead id does not wait for each of them, though.
		c.mu.Lock()
		repeated := c.missing != nil && *c.missing == id
		c.mu.Unlock()
		if !repeated && c.cfg.Backoff.Wait(c.life, 1) == nil {
			stored, err = c.byID(c.life, id)
		}
	}
	unknown := refused(err, sr.ErrSchemaNotFound) || errors.Is(err, errNoGUIDs)
	if err == nil {
		l.registered, err = c.complete(c.life, stored)
	}
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lookups, id)
	// Only the registry's own word blames the record. A refused password or a proxy's 404 does not.
	l.err = unavailable(err)
	if unknown {
		l.err, c.missing = ErrUnknownSchema, &id
	}
}
