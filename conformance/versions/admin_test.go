package versions_test

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

// topics creates a topic, has its size limit looked up, grows it, and deletes it.
func topics(r *trial) {
	client := r.connect()
	spec := troupe.TopicSpec{Name: r.Topic, Partitions: 2, Replicas: 1, Configs: map[string]string{"max.message.bytes": "500"}}
	r.ok(client.CreateTopic(r.ctx, spec))
	rig.Equal(r.T, "partitions", len(r.Ends(r.Topic)), 2)
	rig.Is(r.T, client.CreateTopic(r.ctx, spec), kafka.TopicAlreadyExists)

	_, err := client.SendSync(r.ctx, troupe.To(r.Topic).Compression(troupe.Uncompressed), troupe.Message{Value: make([]byte, 1000)})
	rig.Equal(r.T, "the topic's limit", rig.ErrorAs[*troupe.TooLargeError](r.T, err).Limit, 500)

	if r.server.serves(kmsg.CreatePartitions) {
		r.ok(client.GrowTopic(r.ctx, r.Topic, 3))
		rig.Eventually(r.T, "another client sees three partitions", func() bool { return len(r.Ends(r.Topic)) == 3 })
	}
	r.ok(client.DeleteTopic(r.ctx, r.Topic))
	rig.Eventually(r.T, "the topic is gone", func() bool {
		view, err := client.Metadata(r.ctx)
		r.ok(err)
		_, listed := view.Topics[r.Topic]
		return !listed
	})
}

// login is let in with the right password, and refused with another.
func login(r *trial) {
	sasl := troupe.SASLConfig{Mechanism: "PLAIN", AllowPlaintext: true, Username: user, Password: troupe.NewSecret(password)}
	r.cfg.SASL = &sasl
	_, err := r.connect().Groups(r.ctx)
	r.ok(err)

	wrong := sasl
	wrong.Password, r.cfg.SASL = troupe.NewSecret("wrong"), &wrong
	_, err = troupe.Connect(r.ctx, r.cfg)
	_ = rig.ErrorAs[*troupe.SetupError](r.T, err, "credentials")
}
