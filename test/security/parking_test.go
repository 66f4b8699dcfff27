package security_test

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

// parkingIsDenied takes one right from a consumer that is about to park. It must stop, say which, and commit no record.
func parkingIsDenied(r *rig.Rig, cfg troupe.Config, right kafka.Right) {
	t := r.T
	cfg.Failure.Then, cfg.Membership.InstanceID = troupe.Park, "one"
	resource, name, code := kmsg.ACLResourceTypeTopic, envelope.ParkedTopic(r.Group, r.Topic), kafka.TopicAuthorizationFailed
	r.CreateTopic(name, r.Partitions, "cleanup.policy=compact")
	left := kmsg.ACLOperationRead
	if right.Operation == kafka.Read {
		left = kmsg.ACLOperationWrite
	}
	if right.Resource == kafka.TransactionalIDResource {
		resource, name, code = kmsg.ACLResourceTypeTransactionalId, r.Group+".troupe.one", kafka.TransactionalIDAuthorizationFailed
		left = kmsg.ACLOperationCreate // which implies no Describe, so that Allowed can tell
	}
	restrict(r, resource, name, left)
	client, err := troupe.Connect(t.Context(), cfg)
	rig.Is(t, err, nil)
	defer client.Close(t.Context())
	right.Name = name
	rig.Eventually(t, "the ACL reaches the broker", func() bool {
		allowed, err := client.Allowed(t.Context(), right)
		return err == nil && !allowed
	})

	r.Feed(3)
	m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return errors.New("broken") }))
	rig.Is(t, rig.ErrorAs[error](t, m.Result(), name), code)
	for _, offset := range r.Offsets() {
		rig.Equal(t, "the committed offset", offset, 0)
	}
}
