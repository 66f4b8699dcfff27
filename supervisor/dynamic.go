package supervisor

import "github.com/asynkron/protoactor-go/actor"

// removal is what waits for a dynamic child to stop.
type removal struct {
	done      []func()
	successor *Child // added under the same name meanwhile
}

// enqueue is called with spec.mu held, so that no request comes after detach.
func (o *overseer) enqueue(r request) {
	if first := o.requests.Put(r); first {
		o.self.send(requestsReady{})
	}
}

func (o *overseer) serveRequests(ctx actor.Context) {
	for _, r := range o.requests.Take(nil) {
		switch {
		case r.add != nil:
			o.add(ctx, r.add)
		case r.hurry:
			o.hurry(ctx, o.dynamic[r.name])
		default:
			o.remove(ctx, r.name, r.done)
		}
	}
}

func (o *overseer) add(ctx actor.Context, c *Child) {
	switch s := o.find(c.Name); {
	case o.stopping:
	case s == nil:
		s = &childState{spec: c, index: dynamicIndex}
		o.dynamic[c.Name] = s
		o.start(ctx, s)
	case s.removal != nil && s.removal.successor == nil:
		s.removal.successor = c
	default:
		o.tree.log.Warn("ignored a second child of the same name", "actor", o.pathOf(s))
	}
}

func (o *overseer) hurry(ctx actor.Context, s *childState) {
	switch {
	case s == nil || !s.down():
	case s.current != nil:
		s.hurried = true
	default:
		s.timer.Set(ctx, 0, backoffOver{s})
	}
}

func (o *overseer) remove(ctx actor.Context, name string, done func()) {
	s := o.dynamic[name]
	if s == nil {
		if done != nil {
			o.call(done)
		}
		return
	}
	if s.removal == nil {
		s.removal = &removal{}
	}
	s.removal.successor = nil
	if done != nil {
		s.removal.done = append(s.removal.done, done)
	}
	if s.current != nil {
		s.stop(ctx)
	} else {
		o.retire(ctx, s)
	}
}

func (o *overseer) finishRemoval(ctx actor.Context, s *childState) {
	if s.removal == nil {
		return
	}
	for _, done := range s.removal.done {
		o.call(done)
	}
	if next := s.removal.successor; next != nil {
		o.add(ctx, next)
	}
}
