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
	// all widens a release from a parked key's oldest record to all that it has.
	all bool
	// limit is the most parked keys to list.
	limit          int64
	rateLimit      troupe.Rate
	maxConcurrency int64
}

var parameters = map[string][]string{
	"pause":   {"consumer", "topic", "partition"},
	"resume":  {"consumer", "topic", "partition"},
	"release": {"consumer", "topic", "partition", "offset", "action", "records"},
	"parked":  {"consumer", "topic", "partition", "limit"},
	"try":     {"consumer", "topic", "partition", "offset"},
	"limit":   {"consumer", "rate_limit", "max_concurrency"},
}

// parse ignores nothing, since a parameter that went unread would widen a pause to the whole consumer.
func parse(verb string, r *http.Request) (o command, err error) {
	bad := func(text string) (command, error) { return o, refuse(http.StatusBadRequest, text) }
	known := parameters[verb]
	if known == nil {
		return o, refuse(http.StatusNotFound, "the path must end in /pause, /resume, /release, /parked, /try or /limit")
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
	o = command{verb: verb, consumer: r.Form.Get("consumer"), topic: r.Form.Get("topic")}
	o.action, o.all, o.rateLimit = troupe.Action(r.Form.Get("action")), r.Form.Get("records") == "all", troupe.Rate(r.Form.Get("rate_limit"))
	if r.Form.Has("records") && !o.all {
		return bad("records can only be all; leave it out for one record")
	}
	for key, into := range map[string]*int64{"partition": &o.partition, "offset": &o.offset, "limit": &o.limit, "max_concurrency": &o.maxConcurrency} {
		*into = -1
		if r.Form.Has(key) {
			*into, err = strconv.ParseInt(r.Form.Get(key), 10, 64)
			if err != nil || *into < 0 {
				return bad(key + " must be a whole number, from 0")
			}
		}
	}
	return o, o.complete()
}

// complete fails if a parameter that the verb needs is missing.
func (o command) complete() error {
	bad := func(text string) error { return refuse(http.StatusBadRequest, text) }
	switch {
	case o.partition >= 0 && o.topic == "":
		return bad("partition needs topic")
	case (o.verb == "pause" || o.verb == "resume") && o.consumer == "" && o.topic == "":
		return bad(o.verb + " needs consumer or topic")
	case o.verb == "release" && (o.partition < 0 || o.offset < 0 || o.action != troupe.Skip && o.action != troupe.DeadLetter):
		return bad("release needs topic, partition, offset, and an action of dead_letter or skip")
	case o.verb == "try" && (o.partition < 0 || o.offset < 0):
		return bad("try needs topic, partition and offset")
	case o.verb == "limit" && (o.consumer == "" || o.rateLimit == "" && o.maxConcurrency < 0):
		return bad("limit needs consumer, and rate_limit or max_concurrency")
	}
	return nil
}

// covers reports whether the command's topic and partition, where it has them, are tp's.
func (o command) covers(tp troupe.TopicPartition) bool {
	return (o.topic == "" || o.topic == tp.Topic) && (o.partition < 0 || o.partition == int64(tp.Partition))
}
