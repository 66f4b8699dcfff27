package supervisor_test

import (
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func Example() {
	var greeter supervisor.Handle
	started := make(chan struct{}, 1)

	root := supervisor.New("app", supervisor.OneForOne, supervisor.Child{
		Name:   "greeter",
		Handle: &greeter,
		Policy: supervisor.Policy{
			MaxRestarts: 3,
			Window:      5 * time.Second,
			Backoff:     supervisor.Backoff{Min: time.Millisecond, Max: time.Second},
		},
		New: func() actor.Actor {
			return actor.ReceiveFunc(func(ctx actor.Context) {
				switch msg := ctx.Message().(type) {
				case *actor.Started:
					started <- struct{}{}
				case string:
					if msg == "" {
						panic("no name")
					}
					fmt.Println("hello,", msg)
				}
			})
		},
	})
	tree := supervisor.Start(supervisor.NewSystem(nil), root, func(e supervisor.Event) {
		fmt.Println(e.Path, e.Kind, "after", e.Reason.Err)
	})

	<-started
	greeter.Send("")
	<-started
	greeter.Send("world")

	tree.Stop()
	<-tree.Done()
	fmt.Println("error:", tree.Err())
	// Output:
	// app/greeter restarting after panic: no name
	// hello, world
	// error: <nil>
}
