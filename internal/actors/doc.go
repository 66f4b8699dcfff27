// Package actors holds the actors that face the cluster.
//
//	cluster
//	├── metadata               the View; concurrent refreshes share one request
//	└── connection × address   that broker's sockets, one per Lane, and its dial backoff
//
//	fetchers
//	├── router                 finds each Feed a broker, and checks it for truncation
//	└── fetcher × broker       one fetch session for all the feeds that have credit; removed when idle
//
// What must survive a restart lives in Cluster and Fetchers, whose methods any
// goroutine may call. Those that take a context block, so an actor calls them
// through supervisor.Go. An actor's own fields need no lock; it reaches the rest through a named field.
//
// The locks of Cluster, Fetchers and Budget are never held together. Under them, code may
// send a message, add or remove a child, or put into an inbox, none of which calls back.
package actors
