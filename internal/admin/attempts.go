package admin

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/producer"
)

// attempts follows the tries at a change that Kafka refuses to make twice. A try whose answer was lost, or whose
// broker lost its role meanwhile, may have taken effect. It is then the reason why the next one is refused.
type attempts struct{ mayHaveApplied bool }

// record takes the error of one try, and returns it.
func (a *attempts) record(err error) error {
	if err != nil && actors.Retriable(err) {
		a.mayHaveApplied = true
	}
	return err
}

// outcome takes the call's last error. For a deletion, gone is the refusal that says there is nothing left to delete.
func (a *attempts) outcome(err, gone error) error {
	switch {
	case err == nil || !a.mayHaveApplied:
		return err
	case errors.Is(err, gone):
		return nil
	}
	return fmt.Errorf("%w; %w", err, producer.ErrOutcomeUnknown)
}
