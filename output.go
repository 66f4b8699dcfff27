package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/partitionworker"
)

// Emit copies m into the output of from, which is the record that a handler was
// given with ctx, or one of its batch. For a summary of a whole batch, name the
// first. Call it during the handler's call, from one goroutine at a time.
//
// The output is written only if its record succeeds, and the record's offset is
// committed only once it has been. With producer.transactional_id the two commit
// in one transaction, which is exactly-once.
//
// The error is ready for the handler to return: [Poison], for a message that can never be sent.
func Emit(ctx context.Context, from Record, to Target, m Message) error {
	return partitionworker.Emit(ctx, from.Offset, &to.target, &m)
}
