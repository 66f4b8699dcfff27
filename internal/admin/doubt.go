package admin

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/producer"
)

// doubt follows the attempts at a change that Kafka refuses to make twice. One whose answer was lost, or whose broker
// lost its role meanwhile, may have taken effect, and then it is the reason why the next is refused.
type doubt bool

// note takes the outcome of an attempt, and returns it.
func (d *doubt) note(err error) error {
	*d = *d || doubt(err != nil && actors.Retriable(err))
	return err
}

// outcome takes the call's last error. For a deletion, gone is the refusal that says there is nothing left to delete.
func (d doubt) outcome(err, gone error) error {
	switch {
	case err == nil || !bool(d):
		return err
	case errors.Is(err, gone):
		return nil
	}
	return fmt.Errorf("%w; %w", err, producer.ErrOutcomeUnknown)
}
