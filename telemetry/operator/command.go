package operator

import (
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe"
)

// command is a request, checked. A number that was not given is -1.
type command struct {
	verb, consumer, topic string
	partition, offset     int64
	action                troupe.Action
}

var parameters = map[string][]string{
	"pause":   {"consumer", "topic", "partition"},
	"resume":  {"consumer", "topic", "partition"},
	"release": {"consumer", "topic", "partition", "offset", "action"},
}

// parse ignores nothing, since a parameter that went unread would widen a pause to the whole consumer.
func parse(verb string, r *http.Request) (o command, err error) {
	bad := func(text string) (command, error) { return o, refuse(http.StatusBadRequest, text) }
	known := parameters[verb]
	if known == nil {
		return o, refuse(http.StatusNotFound, "the path must end in /pause, /resume or /release")
	}
	const form = "application/x-www-form-urlencoded"
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); r.ContentLength != 0 && kind != form || r.ParseForm() != nil {
		return bad("give the parameters in the query, or as " + form)
	}
	for key, values := range r.Form {
		if !slices.Contains(known, key) {
			return bad(fmt.Sprintf("%s takes %s, and not %.40q", verb, strings.Join(known, ", "), key))
		}
		if len(values) != 1 || values[0] == "" {
			return bad(key + " needs exactly one value")
		}
	}
	o = command{verb: verb, consumer: r.Form.Get("consumer"), topic: r.Form.Get("topic"), partition: -1, offset: -1, action: troupe.Action(r.Form.Get("action"))}
	for key, into := range map[string]*int64{"partition": &o.partition, "offset": &o.offset} {
		if r.Form.Has(key) {
			*into, err = strconv.ParseInt(r.Form.Get(key), 10, 64)
			if err != nil || *into < 0 {
				return bad(key + " must be a whole number, from 0")
			}
		}
	}
	switch {
	case o.partition >= 0 && o.topic == "":
		return bad("partition needs topic")
	case verb != "release" && o.consumer == "" && o.topic == "":
		return bad(verb + " needs consumer or topic")
	case verb == "release" && (o.partition < 0 || o.offset < 0 || o.action != troupe.Skip && o.action != troupe.DeadLetter):
		return bad("release needs topic, partition, offset, and an action of dead_letter or skip")
	}
	return o, nil
}
