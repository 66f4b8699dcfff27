// Package supervisor starts protoactor actors, and restarts them when they crash, as Erlang's OTP does. Troupe's
// consumer is built on it, but it knows nothing of Kafka. To supervise only consumers and plain functions, troupe.App
// is less work.
//
// This tree has one actor, which may restart three times in five seconds:
//
//	var printer supervisor.Handle
//	root := supervisor.New("app", supervisor.OneForOne, supervisor.Child{
//		Name:   "printer",
//		Handle: &printer,
//		Policy: supervisor.Policy{MaxRestarts: 3, Window: 5 * time.Second},
//		New: func() actor.Actor {
//			return actor.ReceiveFunc(func(ctx actor.Context) { fmt.Println(ctx.Message()) })
//		},
//	})
//	tree := supervisor.Start(supervisor.NewSystem(nil), root, nil)
//	printer.Send("hello")
//	tree.Stop()
//	<-tree.Done()
//
// # Building a tree
//
// A [Child] describes an actor, and its [Policy] says when it restarts. [Func] makes a child of a plain function.
// [New] puts children under a [Supervisor], whose [Strategy] says which siblings restart together. Those are its
// static children; [Supervisor.Add] adds dynamic ones later. [Start] runs the root supervisor, and returns a [Tree]
// to watch and stop.
//
// Each restart makes a new actor, with a new PID and an empty mailbox. One such run of a child is called an
// incarnation. A [Handle] sends to whichever incarnation is running.
//
// # Writing an actor
//
// An actor must not block. It runs slow work with [Go], and waits with a [Timer]; both deliver a message when they
// are done. It ends itself with [Exit] and a [Reason]. A panic is an exit with the reason [Crash].
//
// The package uses only protoactor's mailboxes. protoactor's own supervision keeps the mailbox across a restart and
// drops the message that failed, so this package lets no failure reach it.
//
// docs/supervisor.md is the guide.
package supervisor
