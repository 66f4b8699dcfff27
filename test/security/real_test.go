package security_test

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"hash"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/testpki"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// The broker's ports.
const (
	plaintext     = 0
	ssl           = 2
	mutualSSL     = 3
	saslPlaintext = 4
	saslSSL       = 5
)

// SASLprep would change this password, and Kafka does not.
const scramUser, scramPassword = "a,b=c", "ﬁ\u00a0" + password

const listeners = `
listeners=PLAINTEXT://127.0.0.1:@PORT0@,CONTROLLER://127.0.0.1:@PORT1@,SSL://127.0.0.1:@PORT2@,MUTUAL://127.0.0.1:@PORT3@,SASL_PLAINTEXT://127.0.0.1:@PORT4@,SASL_SSL://127.0.0.1:@PORT5@
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
listener.name.mutual.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.truststore.type=PEM
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI
sasl.kerberos.service.name=kafka
connections.max.reauth.ms=2500
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
`

func startSecuredKafka(t *testing.T, realm *kdc) *testcluster.Kafka {
	id := ca.Issue("broker", "127.0.0.1")
	// Kafka 2.8 takes a key with no password only inline.
	inline := strings.NewReplacer("\n", " ").Replace
	properties := listeners + "ssl.keystore.key=" + inline(string(id.Key)) + "\nssl.keystore.certificate.chain=" + inline(string(id.Cert)) + "\nssl.truststore.location=" + file(t, ca.Cert) + "\n"
	if !testcluster.Real(t).Serves(kmsg.DescribeQuorum) {
		// ZooKeeper has the controller's port, and keeps the ACLs.
		properties = strings.Replace(properties, "CONTROLLER://127.0.0.1:@PORT1@,", "", 1) + "authorizer.class.name=kafka.security.authorizer.AclAuthorizer\n"
	}
	const modules = "org.apache.kafka.common.security."
	for mechanism, module := range map[string]string{
		"plain":         modules + `plain.PlainLoginModule required user_alice="` + password + `"`,
		"scram-sha-256": modules + "scram.ScramLoginModule required",
		"scram-sha-512": modules + "scram.ScramLoginModule required",
		"oauthbearer":   modules + "oauthbearer.OAuthBearerLoginModule required",
		"gssapi":        `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true principal="kafka/127.0.0.1" keyTab="` + realm.path("kafka.keytab") + `"`,
	} {
		for _, listener := range []string{"sasl_plaintext", "sasl_ssl"} {
			properties += fmt.Sprintf("listener.name.%s.%s.sasl.jaas.config=%s;\n", listener, mechanism, module)
		}
	}
	k := testcluster.StartKafka(t, 1, properties, "-Djava.security.krb5.conf="+realm.path("krb5.conf"))
	admin := k.Client()
	for i, algorithm := range []func() hash.Hash{sha256.New, sha512.New} {
		salted, err := pbkdf2.Key(algorithm, scramPassword, []byte("salt"), 4096, algorithm().Size())
		rig.Is(t, err, nil)
		req := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
		req.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: scramUser, Mechanism: int8(i + 1), Iterations: 4096, Salt: []byte("salt"), SaltedPassword: salted}}
		resp, err := req.RequestWith(t.Context(), admin)
		rig.Is(t, err, nil)
		rig.Is(t, wire.ErrorFor(resp.Results[0].ErrorCode), nil)
	}
	return k
}

// unsignedJWT is a token that Kafka's default validator takes.
func unsignedJWT(life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"alice","exp":%.3f}`, float64(time.Now().Add(life).UnixMilli())/1000)) + "."
}

// One broker serves all the cases, since it takes many seconds to start.
func TestAgainstRealKafka(t *testing.T) {
	testcluster.Real(t)
	realm := startKDC(t)
	k := startSecuredKafka(t, realm)
	type setup struct {
		port int
		tls  *troupe.TLSConfig
		sasl *troupe.SASLConfig
	}
	configure := func(t *testing.T, s setup) (*rig.Rig, troupe.Config) {
		r := rig.New(t, k.Cluster, 2)
		cfg := secured(r, s.tls, s.sasl)
		cfg.Brokers = []string{k.Addr(1, s.port)}
		return r, cfg
	}
	trust, alice := trusting(t), login("PLAIN", "alice", password)
	exposed := *alice
	exposed.AllowPlaintext = true
	scram := login("SCRAM-SHA-512", scramUser, scramPassword)
	keytab := realm.gssapi(troupe.KerberosConfig{Principal: "alice", KeytabFile: realm.path("alice.keytab")})
	endpoint := tokenEndpoint(t, func() (string, int) { return unsignedJWT(4 * time.Second), 4 })
	endpoint.Extensions = map[string]string{"logicalCluster": "lkc-1"}

	for name, s := range map[string]setup{
		"TLS":                        {ssl, trust, nil},
		"mutual TLS":                 {mutualSSL, presenting(t, ca.Issue("alice")), nil},
		"PLAIN":                      {saslSSL, trust, alice},
		"PLAIN without TLS":          {saslPlaintext, nil, &exposed},
		"SCRAM-SHA-256":              {saslPlaintext, nil, login("SCRAM-SHA-256", scramUser, scramPassword)},
		"SCRAM-SHA-512":              {saslSSL, trust, scram},
		"OAUTHBEARER":                {saslSSL, trust, bearer(endpoint)},
		"GSSAPI with a keytab":       {saslSSL, trust, keytab},
		"GSSAPI with a ticket cache": {saslPlaintext, nil, realm.gssapi(troupe.KerberosConfig{CacheFile: realm.path("cache")})},
	} {
		t.Run(name, func(t *testing.T) { flowsAcrossRenewals(configure(t, s)) })
	}

	for name, sasl := range map[string]*troupe.SASLConfig{"PLAIN": &exposed, "SCRAM": scram, "GSSAPI": keytab} {
		t.Run(name+" as before Kafka 1.0", func(t *testing.T) {
			r, cfg := configure(t, setup{saslPlaintext, nil, sasl})
			cfg.APIVersions = map[string]int16{"sasl_handshake": 0}
			r.Feed(10)
			reads(r, cfg)
		})
	}

	const rejected = "the credentials were rejected"
	for name, c := range map[string]struct {
		setup
		says string
	}{
		"a wrong PLAIN password": {setup{saslSSL, trust, login("PLAIN", "alice", "wrong-"+mark)}, rejected},
		"a wrong SCRAM password": {setup{saslSSL, trust, login("SCRAM-SHA-256", scramUser, password)}, rejected},
		"an expired token":       {setup{saslSSL, trust, bearer(troupe.OAuthConfig{Token: troupe.NewSecret(unsignedJWT(-time.Hour))})}, rejected},
		"a stale keytab":         {setup{saslSSL, trust, realm.gssapi(troupe.KerberosConfig{Principal: "alice", KeytabFile: realm.path("stale.keytab")})}, rejected},
		"an unknown service":     {setup{saslSSL, trust, realm.gssapi(troupe.KerberosConfig{CacheFile: realm.path("cache"), ServiceName: "other"})}, "other/127.0.0.1"},
		"an unknown authority":   {setup{ssl, &troupe.TLSConfig{}, nil}, "not trusted"},
		"no client certificate":  {setup{mutualSSL, trust, nil}, "tls.cert_file"},
		"a foreign certificate":  {setup{mutualSSL, presenting(t, testpki.NewAuthority("other").Issue("alice")), nil}, "tls.cert_file"},
		"TLS to a plain port":    {setup{plaintext, trust, nil}, "does not use TLS"},
		"plain to a TLS port":    {setup{ssl, nil, nil}, "expects TLS"},
		"no SASL to a SASL port": {setup{saslSSL, trust, nil}, "expects SASL"},
		"SASL to a port without": {setup{ssl, trust, alice}, "does not use SASL"},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := configure(t, c.setup)
			_ = refused(r, cfg, c.says)
		})
	}

	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run("ACLs under the "+string(protocol)+" protocol", func(t *testing.T) {
			r, cfg := configure(t, setup{saslSSL, trust, alice})
			r.Use(protocol)
			cfg.Membership.Protocol = protocol
			denialsAreTerminal(r, cfg)
		})
	}
	for name, right := range map[string]kafka.Right{
		"Read on its topic":             {Operation: kafka.Read, Resource: kafka.TopicResource},
		"Write on its topic":            {Operation: kafka.Write, Resource: kafka.TopicResource},
		"Write on its transactional id": {Operation: kafka.Write, Resource: kafka.TransactionalIDResource},
	} {
		t.Run("ACLs leave parking without "+name, func(t *testing.T) {
			r, cfg := configure(t, setup{saslSSL, trust, alice})
			parkingIsDenied(r, cfg, right)
		})
	}
}

// flowsAcrossRenewals produces and consumes without a break, until each side has renewed its sessions, or
// without SASL, has had its connections cut. Kafka hangs up on a request in an expired session.
func flowsAcrossRenewals(r *rig.Rig, cfg troupe.Config) {
	t, sockets := r.T, &rig.Sockets{Through: r.Dial}
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cfg.Dialer = sockets.Dial
	m, sink := start(r, cfg)
	var produced rig.Log[telemetry.Event]
	cfg.Subscribers = append(cfg.Subscribers, produced.Add)
	client, err := troupe.Connect(ctx, cfg)
	rig.Is(t, err, nil)
	defer func() { rig.Is(t, client.Close(ctx), nil) }()

	n := 0
	for ; n < 20 || cfg.SASL != nil && (renewals(produced.All()) < 2 || renewals(m.Events.All()) < 6); n++ {
		for partition := range int32(2) {
			_, err := client.Send(ctx, troupe.To(r.Topic).Partition(partition), troupe.Message{Value: testcluster.Value(partition, int64(n))}).Wait(ctx)
			rig.Is(t, err, nil)
		}
		if n == 10 && cfg.SASL == nil {
			sink.Exactly(t, 2, n+1)
			sockets.Cut()
		}
	}
	sink.Exactly(t, 2, n)
	m.Close()
	rig.Equal(t, "committed", r.Offsets(), map[int32]int64{0: int64(n), 1: int64(n)})
	for _, e := range slices.Concat(produced.All(), m.Events.All()) {
		if failure, ok := e.(telemetry.ConnectionFailed); ok && cfg.SASL != nil {
			t.Errorf("a connection failed: %v", failure.Err)
		}
	}
	t.Logf("%d records, %d renewals, %d sockets", 2*n, renewals(produced.All())+renewals(m.Events.All()), len(sockets.All()))
}

// restrict leaves everyone only one operation on a resource, since it now has an ACL.
func restrict(r *rig.Rig, resource kmsg.ACLResourceType, name string, left kmsg.ACLOperation) {
	req := kmsg.NewPtrCreateACLsRequest()
	req.Creations = []kmsg.CreateACLsRequestCreation{{
		ResourceType: resource, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:*", Host: "*", Operation: left, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}
	resp, err := req.RequestWith(r.T.Context(), r.Client())
	rig.Is(r.T, err, nil)
	rig.Is(r.T, wire.ErrorFor(resp.Results[0].ErrorCode), nil)
}

// denialsAreTerminal takes each permission from a running consumer, and then starts one without it.
func denialsAreTerminal(r *rig.Rig, cfg troupe.Config) {
	t := r.T
	r.Feed(10)
	for _, denied := range []struct {
		resource kmsg.ACLResourceType
		name     string
		code     kafka.Code
	}{{kmsg.ACLResourceTypeGroup, r.Group, kafka.GroupAuthorizationFailed}, {kmsg.ACLResourceTypeTopic, r.Topic, kafka.TopicAuthorizationFailed}} {
		running, sink := start(r, cfg)
		sink.Exactly(t, 2, 10)
		restrict(r, denied.resource, denied.name, kmsg.ACLOperationDescribe)
		rig.Is(t, running.Result(), denied.code)
		fresh, _ := start(r, cfg)
		rig.Is(t, fresh.Result(), denied.code)
		if !strings.Contains(fresh.Result().Error(), denied.name) || len(rig.Events[telemetry.ActorRestarted](fresh)) > 0 {
			t.Fatalf("got %v, after the restarts %v", fresh.Result(), rig.Events[telemetry.ActorRestarted](fresh))
		}
		cfg.Group = r.Name("group")
	}
	client, err := troupe.Connect(t.Context(), cfg)
	rig.Is(t, err, nil)
	_, err = client.Send(t.Context(), troupe.To(r.Topic), troupe.Message{}).Wait(t.Context())
	_ = client.Close(t.Context())
	rig.Is(t, err, kafka.TopicAuthorizationFailed)
}
