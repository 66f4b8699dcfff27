// Package supervisor runs protoactor actors under OTP-style supervision. It
// owns when an actor starts, stops and starts again, and knows nothing of Kafka.
//
// Describe a tree with [New] and [Child], and run it with [Start]. Each run of
// a child is an incarnation: a new actor with a new PID and an empty mailbox.
// Others reach whichever one is current through a [Handle]. An actor must not
// block, so it waits with [Go] and [Timer], and it ends itself with [Exit].
//
// Only protoactor's mailboxes are used. Its own supervision keeps the mailbox
// across a restart and drops the message that failed, so no failure is allowed
// to reach it.
//
// Locks are taken in this order: a running supervisor's, its parent first; then a [Supervisor]'s or an
// incarnation's; then an inbox's. None is held while a hook runs.
package supervisor
