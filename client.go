package troupe

// Client is a connection to a cluster.
type Client struct{}
