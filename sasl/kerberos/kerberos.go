// Package kerberos lets a program authenticate to Kafka with Kerberos. Import it:
//
//	import _ "github.com/troupe-go/troupe/sasl/kerberos"
//
// Then set sasl.mechanism to GSSAPI. It uses the ticket cache that kinit fills, unless [sasl.KerberosConfig] names a
// keytab. It needs no cgo, and no Kerberos libraries on the machine.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

func init() { auth.Link(sasl.GSSAPI, build) }

type mechanism struct {
	login   login
	service string
	tickets ticketCache
}

func build(p *schema.Problems, c sasl.Config) auth.Starter {
	k, before := c.Kerberos, len(*p)
	p.Check(k.KeytabFile == "" || k.CacheFile == "", "sasl.kerberos.cache_file", "cannot be combined with keytab_file")
	p.Check(k.KeytabFile == "" || k.Principal != "", "sasl.kerberos.principal", "is required with keytab_file")
	p.Check(k.KeytabFile != "" || k.Principal == "", "sasl.kerberos.keytab_file", "is required with principal; a ticket cache names its own")
	m := &mechanism{login: newLogin(k), service: cmp.Or(k.ServiceName, "kafka")}
	if len(*p) == before {
		_, err := m.login.client()
		keyfile.Report(p, err)
	}
	return m.start
}

// askKDC logs in, and gets a ticket for the broker on host. gokrb5 gives no way to cancel that.
func (m *mechanism) askKDC(host string) (ticket, error) {
	// Each login reads the files anew, so a new keytab or a new kinit takes effect.
	krb, err := m.login.client()
	if err != nil {
		return ticket{}, err
	}
	defer krb.Destroy()
	t := ticket{owner: krb.Credentials}
	principal := m.service + "/" + strings.ToLower(host)
	// GetServiceTicket would log in too, but for a broker of another realm its error would not tell an outage from a refusal.
	err = krb.Login()
	if err == nil {
		t.Ticket, t.key, err = krb.GetServiceTicket(principal)
	}
	if err != nil {
		problem := fmt.Sprintf("no ticket for %s: %v", principal, err)
		if failure, ok := errors.AsType[krberror.Krberror](err); ok && failure.RootCause == krberror.NetworkingError {
			return ticket{}, errors.New(problem)
		}
		return ticket{}, wire.Rejected(problem, "check sasl.kerberos")
	}
	return t, nil
}

// start follows RFC 4752. The broker proves itself by signing its offer of security layers with the session key.
func (m *mechanism) start(ctx context.Context, host string) (wire.Conversation, error) {
	t, err := m.tickets.get(ctx, host, m.askKDC)
	if err != nil {
		return wire.Conversation{}, err
	}
	request, err := spnego.NewKRB5TokenAPREQ(&client.Client{Credentials: t.owner}, t.Ticket, t.key, []int{gssapi.ContextFlagInteg, gssapi.ContextFlagConf}, nil)
	if err != nil {
		return wire.Conversation{}, err
	}
	first, err := request.Marshal()
	chosen := false
	return wire.Conversation{First: first, Unanswered: 2, Next: func(offer []byte) ([]byte, error) {
		if chosen {
			return nil, nil
		}
		chosen = true
		return chooseNoLayer(offer, t.key)
	}}, err
}

// chooseNoLayer declines SASL's own protection of later traffic, which Kafka never uses.
func chooseNoLayer(wrapped []byte, key types.EncryptionKey) ([]byte, error) {
	const noLayer = 1
	var offer gssapi.WrapToken
	if err := offer.Unmarshal(wrapped, true); err != nil {
		return nil, &kafka.SetupError{Problem: "the broker's GSSAPI token cannot be read: " + err.Error(), Fix: "give its principal AES keys, not RC4 or DES"}
	}
	if genuine, _ := offer.Verify(key, keyusage.GSSAPI_ACCEPTOR_SEAL); !genuine {
		return nil, &kafka.SetupError{Problem: "the server has not proved that it holds the service's key", Fix: "check brokers and sasl.kerberos.service_name"}
	}
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noLayer, 0, 0, 0}, key)
	if err != nil {
		return nil, err
	}
	return choice.Marshal()
}
