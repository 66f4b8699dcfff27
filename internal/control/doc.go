// Package control lets a group be operated as one, through a compacted topic of the group's. One partition has the
// orders and their answers, and every member follows it. The other has the members' reports, and is read only while
// somebody looks, so that a group's traffic grows with its size and not with the square of that.
//
//	format.go      the topic's records
//	topic.go       reading and writing them, for a member and for the command line
//	pauses.go      the standing pauses
//	board.go       the latest report of each member
//	agent.go       a member's stable handle: the wait at its start, and what outlives a restart
//	actor.go       the actor, which follows the orders and sends the reports
//	release.go     carrying out a release, and answering it
package control
