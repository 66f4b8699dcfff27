package wire

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Failure returns the error of the reply's socket, or that of its response as a whole.
func (r Reply) Failure() error {
	if r.Err != nil {
		return r.Err
	}
	return ErrorFor(errorCode(r.Response))
}

// errorCode lists each implemented API whose response has an error code of its own. kmsg has no method for it.
func errorCode(resp kmsg.Response) int16 {
	switch r := resp.(type) {
	case *kmsg.AddOffsetsToTxnResponse:
		return r.ErrorCode
	case *kmsg.AddPartitionsToTxnResponse:
		return r.ErrorCode
	case *kmsg.AlterShareGroupOffsetsResponse:
		return r.ErrorCode
	case *kmsg.ApiVersionsResponse:
		return r.ErrorCode
	case *kmsg.ConsumerGroupHeartbeatResponse:
		return r.ErrorCode
	case *kmsg.EndTxnResponse:
		return r.ErrorCode
	case *kmsg.FetchResponse:
		return r.ErrorCode
	case *kmsg.FindCoordinatorResponse:
		return r.ErrorCode
	case *kmsg.HeartbeatResponse:
		return r.ErrorCode
	case *kmsg.InitProducerIDResponse:
		return r.ErrorCode
	case *kmsg.JoinGroupResponse:
		return r.ErrorCode
	case *kmsg.LeaveGroupResponse:
		return r.ErrorCode
	case *kmsg.ListGroupsResponse:
		return r.ErrorCode
	case *kmsg.MetadataResponse:
		return r.ErrorCode
	case *kmsg.OffsetFetchResponse:
		return r.ErrorCode
	case *kmsg.SASLAuthenticateResponse:
		return r.ErrorCode
	case *kmsg.SASLHandshakeResponse:
		return r.ErrorCode
	case *kmsg.ShareAcknowledgeResponse:
		return r.ErrorCode
	case *kmsg.ShareFetchResponse:
		return r.ErrorCode
	case *kmsg.ShareGroupHeartbeatResponse:
		return r.ErrorCode
	case *kmsg.SyncGroupResponse:
		return r.ErrorCode
	}
	return 0
}
