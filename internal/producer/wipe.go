package producer

// A cluster that has been wiped gives out the same producer ids again. It takes a batch that carries an
// id from before for a repeat of another producer's: it acknowledges the batch, and does not write it.
//
// A wipe closes every socket. So no batch goes out on a new socket until the metadata has been read
// again, and a partition whose cluster or topic then has another id takes a new producer id.

import (
	"cmp"
	"errors"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

var (
	errNewCluster = errors.New("the cluster has a new id")
	errNewTopic   = errors.New("the topic was deleted and created again")
)

// socketState is how far the sender's socket to one broker has come. The zero value is that it has none.
type socketState int

const (
	socketOpening socketState = iota + 1
	// socketReady means that the metadata is newer than the socket.
	socketReady
)

// connect reports whether batches can go to a broker, and otherwise sees to that. A failure is that of the partitions given.
func (s *sender) connect(addr string, partitions []*partition) bool {
	if state, ok := s.sockets[addr]; ok {
		return state == socketReady
	}
	s.sockets[addr] = socketOpening
	s.id = noIdentity // some set-ups give a wiped cluster its old id, and a partition not yet written has no other sign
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
			s.sockets[addr] = socketReady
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
	if s.sockets[addr] == socketReady {
		delete(s.sockets, addr)
	}
}

// logID tells a partition's log from an earlier one of the same name. A part that the brokers do not give is zero.
type logID struct {
	cluster string
	topic   kafka.TopicID
}

// followCluster gives up the producer id of an earlier cluster.
func (s *sender) followCluster(view *actors.View) {
	if view.ClusterID != "" && view.ClusterID != s.cluster {
		s.cluster, s.id = view.ClusterID, noIdentity
	}
}

// followLog moves a partition to the log that now has its name. It reports false while that must wait for answers about the old one.
func (s *sender) followLog(view *actors.View, pt *partition) bool {
	newCluster := pt.log.cluster != "" && pt.log.cluster != s.cluster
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
	pt.log = logID{}
	// A transaction's numbers are checked against its coordinator, which knows whose they are.
	if pt.id == noIdentity || s.producer.cfg.TransactionalID != "" {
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
