package producer

// A cluster that has been wiped, or restored from a backup, gives out the same producer ids again. It takes a batch
// with an id from before for a repeat of another producer's: it acknowledges the batch, and does not write it.
//
// Either event closes every socket, so a partition takes a new producer id on a new socket. A batch that may
// have been written must keep its id, unless the log is another one. To know that, no batch goes out on a
// new socket until the ids of the cluster and the topics have been read again.

import (
	"cmp"
	"errors"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

var (
	errNewCluster = errors.New("the cluster has a new id")
	errNewTopic   = errors.New("the topic was deleted and created again")
)

// socket stands for one of the sender's sockets, from its dial until a request on it gets no response.
type socket struct {
	// ready is set once the metadata is newer than the socket.
	ready bool
}

// connect reports whether batches can go to a broker, and otherwise sees to that. A failure is that of the partitions given.
func (s *sender) connect(addr string, partitions []*partition) bool {
	if known := s.sockets[addr]; known != nil {
		return known.ready
	}
	s.sockets[addr], s.id = new(socket), noIdentity
	p := s.producer
	p.inBackground(func() error {
		if _, err := actors.Versions(p.life, p.cfg.Cluster.At(addr, s.lane)); err != nil {
			return err
		}
		var names []string
		for t := range p.allTopics {
			names = append(names, t.name)
		}
		_, err := p.cfg.Cluster.Refresh(p.life, names...)
		return err
	}, func(err error) {
		if err == nil {
			s.sockets[addr].ready = true
			return
		}
		delete(s.sockets, addr)
		for _, pt := range partitions {
			if actors.Retriable(err) {
				s.postpone(pt, err, p.now())
			} else if len(pt.queue) > 0 && pt.inFlight == 0 && !pt.inquiring {
				s.drop(pt, err)
			}
		}
	})
	return false
}

// forgetSocket is for a request that got no response, and whose socket may be gone.
func (s *sender) forgetSocket(addr string) {
	if known := s.sockets[addr]; known != nil && known.ready {
		delete(s.sockets, addr)
	}
}

// followSocket gives up a producer id that the partition has used on another socket, as soon
// as no batch in doubt needs it. It reports false while that waits for the batches in flight.
func (pt *partition) followSocket(current *socket) bool {
	if !current.ready {
		pt.socket = cmp.Or(pt.socket, current) // a dial that fails again and again must not spend an id each time
		return true
	}
	if pt.socket != nil && pt.socket != current && pt.id != noIdentity {
		if slices.ContainsFunc(pt.numbered(), func(b *batch) bool { return b.doubt }) {
			return pt.upcoming().numbered
		}
		if pt.inFlight > 0 {
			return false
		}
		pt.restart()
	}
	pt.socket = current
	return true
}

// logID tells a partition's log from an earlier one of the same name. A part that the brokers do not give is zero.
type logID struct {
	cluster string
	topic   kafka.TopicID
}

// isReplaced reports whether two cluster ids are both known, and differ.
func isReplaced(then, now string) bool { return then != "" && now != "" && then != now }

// followCluster gives up the producer id of an earlier cluster.
func (s *sender) followCluster(view *actors.View) {
	if view.ClusterID != "" && view.ClusterID != s.cluster {
		s.cluster, s.id = view.ClusterID, noIdentity
	}
}

// followLog moves a partition to the log that now has its name. It reports false while that must wait for answers about the old one.
func (s *sender) followLog(view *actors.View, pt *partition) bool {
	newCluster := isReplaced(pt.log.cluster, s.cluster)
	if newCluster || view.Replaced(pt.Topic, pt.log.topic) {
		if pt.inFlight > 0 || pt.inquiring {
			return false
		}
		s.leaveLog(pt, newCluster)
	}
	if pt.inFlight == 0 { // an answer is matched by the id in its request
		pt.log = logID{s.cluster, cmp.Or(view.Topics[pt.Topic].ID, pt.log.topic)}
	}
	return true
}

func (s *sender) leaveLog(pt *partition, newCluster bool) {
	pt.log, pt.socket = logID{}, nil
	// A transaction keeps its id, and so its numbers, for as long as its cluster lasts.
	if pt.id == noIdentity || s.producer.cfg.TransactionalID != "" && !newCluster {
		return
	}
	if newCluster {
		s.resetSequence(pt, errNewCluster)
		return
	}
	for len(pt.queue) > 0 && pt.queue[0].doubtByName {
		s.drop(pt, errNewTopic) // the new topic may have it
	}
	s.resetSequence(pt, errNewTopic)
}
