package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// rightsFound runs the check, and returns the rights that it found missing, and those that it could not prove.
func rightsFound(t *testing.T, config string, args ...string) (missing, unproven []string) {
	t.Helper()
	for line := range strings.Lines(runWith(t, "", append([]string{"check", "--json", "-c", configFile(t, config)}, args...)...).stdout) {
		var f finding
		rig.Is(t, json.Unmarshal([]byte(line), &f), nil)
		if f.Unproven {
			unproven = append(unproven, f.Subject)
		} else if !f.OK {
			missing = append(missing, f.Subject)
		}
	}
	return missing, unproven
}

func TestCheckSaysWhichRightsAnOldBrokerCannotShow(t *testing.T) {
	c := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "invoices"))
	c.Fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1},
		kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	config := fmt.Sprintf("brokers: %s\ngroup: g\ntopics: orders\nfailure: {then: dead_letter}\napi_versions: {metadata: 7, describe_groups: 2}\n", c.Brokers()[0])
	missing, unproven := rightsFound(t, config, "--write", "invoices")
	rig.Equal(t, "missing", missing, []string{"Create on topic g.troupe.dlq", "IdempotentWrite on the cluster"})
	rig.Equal(t, "unproven", unproven, []string{"Read on group g", "Write on topic g.troupe.dlq", "Write on topic invoices"})
	missing, _ = rightsFound(t, config+"producer: {idempotent: false}", "--write", "invoices")
	rig.Equal(t, "missing", missing, []string{"Create on topic g.troupe.dlq"})
}

func TestCheckFailsForAnOutputTopicThatDoesNotExist(t *testing.T) {
	c := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "invoices"))
	runWith(t, "", "check", "-b", c.Brokers()[0], "--write", "invoices").exits(0)
	runWith(t, "", "check", "-b", c.Brokers()[0], "--write", "invoices,invoces").exits(1, "FAIL topic invoces", "troupe topics create")
}

func TestCheckKnowsWhatParkingNeeds(t *testing.T) {
	c := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(2, "orders"))
	config := fmt.Sprintf("brokers: %s\ntopics: orders\n", c.Brokers()[0])
	check := func(more string) ran { return runWith(t, "", "check", "-c", configFile(t, config+more)) }
	const parks = "group: g\nfailure: {then: park}\n"
	check(parks).exits(0, "Create on topic g.troupe.orders.parked", "Write on topic g.troupe.orders.parked", "transactional id g.troupe.*", "ok versions transactions")
	check(parks+"membership: {instance_id: one}").exits(0, "transactional id g.troupe.one")
	rig.Equal(t, "a word of parking under hold", strings.Contains(check("group: g").exits(0).stdout, "park"), false)
	c.CreateTopic("g.troupe.orders.parked", 1, "cleanup.policy=compact")
	check(parks).exits(0, "Alter on topic g.troupe.orders.parked")
	check("group: g").exits(0, "Read on topic g.troupe.orders.parked", "transactional id g.troupe.*")
	c.CreateTopic("h.troupe.orders.parked", 2, "cleanup.policy=delete")
	check("group: h").exits(exitFailed, "set its cleanup.policy to compact")

	old := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), kfake.MaxVersions(kversion.V2_4_0()))
	config = fmt.Sprintf("brokers: %s\ntopics: orders\n", old.Brokers()[0])
	check(parks).exits(exitFailed, "need Kafka 2.5")
}

func TestCheckProvesRightsOnRealKafka(t *testing.T) {
	listeners, authorizer := "PLAINTEXT://127.0.0.1:@PORT0@,SASL_PLAINTEXT://127.0.0.1:@PORT2@", "kafka.security.authorizer.AclAuthorizer"
	if testcluster.Real(t).Serves(kmsg.DescribeQuorum) {
		listeners, authorizer = listeners+",CONTROLLER://127.0.0.1:@PORT1@", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	}
	k := testcluster.StartKafka(t, 1, "listeners="+listeners+"\nauthorizer.class.name="+authorizer+`
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="hunter2";
`)
	grant := func(resource kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) {
		req := kmsg.NewPtrCreateACLsRequest()
		for _, operation := range operations {
			req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: resource, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
				Principal: "User:alice", Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
		resp, err := req.RequestWith(t.Context(), k.Client())
		rig.Is(t, err, nil)
		rig.Is(t, kerr.ErrorForCode(resp.Results[0].ErrorCode), nil)
	}
	source, out := k.Topic(2), k.Topic(1)
	retry := "topic g.troupe." + source + ".retry.1"
	config := fmt.Sprintf(`brokers: SASL_PLAINTEXT://%s
sasl: {mechanism: plain, username: alice, password: hunter2, allow_plaintext: true}
group: g
topics: %s
failure: {retry_delays: 1s, then: dead_letter}
`, k.Addr(1, 2), source)
	// An ACL takes a moment to reach the broker.
	expect := func(more string, wantUnproven []string, wantMissing ...string) {
		t.Helper()
		rig.Eventually(t, fmt.Sprint("the check to miss ", wantMissing), func() bool {
			missing, unproven := rightsFound(t, config+more, "--write", out)
			t.Logf("missing %q; unproven %q", missing, unproven)
			return slices.Equal(missing, wantMissing) && slices.Equal(unproven, wantUnproven)
		})
	}
	const topic, group, describe = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLOperationDescribe
	grant(topic, source, kmsg.ACLOperationRead)
	grant(topic, "g.troupe.", describe)
	grant(group, "g", describe)
	expect("", nil, "Read on group g", "Create on "+retry, "Read on "+retry, "Write on "+retry,
		"Create on topic g.troupe.dlq", "Write on topic g.troupe.dlq", "Write on topic "+out, "IdempotentWrite on the cluster")

	grant(group, "g", kmsg.ACLOperationRead)
	grant(topic, "g.troupe.", kmsg.ACLOperationCreate, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)
	grant(topic, out, kmsg.ACLOperationWrite)
	expect("", nil)
	if listed := runWith(t, "", "topics", "list", "-b", k.Brokers()[0]).exits(0, source).stdout; strings.Contains(listed, "g.troupe") {
		t.Errorf("the check made a topic:\n%s", listed)
	}

	const transactional, write = "producer: {transactional_id: tx}", "Write on transactional id tx"
	expect(transactional, nil, write)
	grant(kmsg.ACLResourceTypeTransactionalId, "tx", kmsg.ACLOperationWrite)
	expect(transactional, []string{write})

	// The rights that the check asks for are enough to park, and to give and carry out an order.
	config = strings.Replace(config, "retry_delays: 1s, then: dead_letter", "then: park", 1)
	const parkingWrite = "Write on transactional id g.troupe.*"
	expect("", nil, parkingWrite)
	grant(kmsg.ACLResourceTypeTransactionalId, "g.troupe.", kmsg.ACLOperationWrite)
	expect("", []string{parkingWrite})
	k.Fill(source, 1, 1)
	file := configFile(t, config)
	cfg, err := troupe.LoadConfig(file)
	rig.Is(t, err, nil)
	member := rig.New(t, k.Cluster, 1).Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errors.New("broken")) }))
	rig.Eventually(t, "a parked key", func() bool { return runWith(t, "", "parked", "list", "--json", "-c", file).stdout != "" })
	runWith(t, "", "parked", "dead-letter", source+"/0/0", "--wait", "1m", "-c", file).exits(0, "Carried out")
	member.Close()
	runWith(t, "", "dlq", "list", "-c", file).exits(0, "broken")
}
