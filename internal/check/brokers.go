package check

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/internal/schema"
)

// withScheme takes what Java takes before an address: the name of any listener.
var withScheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+._-]*)://(.*?)/?$`)

// schemes has what a scheme says of each section of the config: that it is needed, or that it is wrong.
// Any other scheme is a listener's name, which says nothing.
var schemes = map[string]map[string]bool{
	"PLAINTEXT":      {"tls": false, "sasl": false},
	"SSL":            {"tls": true, "sasl": false},
	"SASL_PLAINTEXT": {"tls": false, "sasl": true},
	"SASL_SSL":       {"tls": true, "sasl": true},
	"KAFKA+SSL":      {"tls": true},
	"TLS":            {"tls": true},
}

// Brokers returns each entry as a host:port. A scheme must agree with whether tls and sasl are set.
func Brokers(p *schema.Problems, entries []string, tls, sasl bool) (addrs []string) {
	if len(entries) > 0 {
		entries = strings.Split(strings.Join(entries, ","), ",") // an entry that came from a variable may be a list
	}
	for i, entry := range entries {
		// No fault repeats the entry, since a URL may carry a password.
		fault := func(format string, args ...any) {
			p.Add("brokers", fmt.Sprintf("entry %d ", i+1)+fmt.Sprintf(format, args...))
		}
		scheme, addr := "", strings.TrimSpace(entry)
		if parts := withScheme.FindStringSubmatch(addr); parts != nil {
			scheme, addr = strings.ToUpper(parts[1]), parts[2]
		}
		if scheme == "HTTP" || scheme == "HTTPS" {
			fault("is a web address; use the host:port of a broker, not a REST endpoint or a schema registry")
		} else if !isHostPort(addr) {
			fault("is not a host:port such as localhost:9092")
		}
		agree := func(section string, set bool) {
			switch needed, says := schemes[scheme][section]; {
			case says && needed && !set:
				fault("has the scheme %s, which needs %s; add that section", scheme, section)
			case says && !needed && set:
				fault("has the scheme %s, which is without %s; remove that section, or use another of the cluster's addresses", scheme, section)
			}
		}
		agree("tls", tls)
		agree("sasl", sasl)
		addrs = append(addrs, addr)
	}
	return addrs
}

func isHostPort(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && host != "" && !strings.ContainsAny(host, "/@, ")
}
