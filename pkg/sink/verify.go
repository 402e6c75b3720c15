package sink

import (
	"bytes"
	"context"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/stage"
)

// A response of ScanTarget ends at this many rows, or bytes of IDs.
const (
	scanRows  = 10_000
	scanBytes = 1 << 20
)

// Readable is a Target whose rows can be read back, which `braid verify` needs.
// IDs and rows are in the Codec's form, and good only during a call of each.
type Readable interface {
	// Scan passes every row to each.
	Scan(ctx context.Context, each func(id, row []byte) error) error
	// Fetch passes the rows that have one of the IDs to each. It may pass others too.
	Fetch(ctx context.Context, ids [][]byte, each func(id, row []byte) error) error
	// Differences names the fields in which two rows differ.
	Differences(want, have []byte) []string
	// Describe words an ID for people.
	Describe(id []byte) string
}

// rowsServer is TargetRowsService.
type rowsServer struct {
	api.UnimplementedTargetRowsServiceServer
	*engine
	host *stage.Host
}

func (s *rowsServer) reading(ctx context.Context, name *api.SinkName, f func(*binding, Readable) error) error {
	return s.withTarget(name.GetPipelineJson(), name.GetSink(), func(b *binding) error {
		target, can := b.target.(Readable)
		if b.appends {
			return problem.New(CodeUnreadable, "%s is appended to, so it holds a history and not the rows as they are now", b)
		} else if !can || b.sink.Shared {
			return problem.New(CodeUnreadable, "%s cannot be compared by key", b)
		}
		if err := b.bind(ctx, false); err != nil {
			return err
		}
		return f(b, target)
	})
}

// hashOf is never 0, which stands for a row that the target cannot hold.
func hashOf(row []byte) uint64 { return max(1, xxhash.Sum64(row)) }

func (s *rowsServer) ScanTarget(request *api.ScanTargetRequest, stream api.TargetRowsService_ScanTargetServer) error {
	return s.reading(stream.Context(), request.Sink, func(_ *binding, target Readable) error {
		digests, size := &api.Digests{}, 0
		send := func() error {
			full := digests
			digests, size = &api.Digests{}, 0
			return stream.Send(&api.ScanTargetResponse{Digests: full})
		}
		if err := target.Scan(stream.Context(), func(id, row []byte) error {
			digests.Ids, digests.Hashes = append(digests.Ids, bytes.Clone(id)), append(digests.Hashes, hashOf(row))
			if size += len(id); size < scanBytes && len(digests.Ids) < scanRows {
				return nil
			}
			return send()
		}); err != nil {
			return err
		}
		return send()
	})
}

// translate passes to each the change that stores each row. One with no key deletes nothing.
func (s *rowsServer) translate(ctx context.Context, b *binding, rows []*api.KeyedRow, each func(int, *Change)) error {
	keys := b.translatorOf(format.NativeTopic(b.topic.Topic), s.service.Registry)
	values := keys
	if b.topic.Foreign {
		values = b.translatorOf(b.topic.Topic, s.service.Registry)
	}
	var c Change
	for i, r := range rows {
		if c = (Change{Action: Delete}); len(r.Key) > 0 {
			c = Change{record: bus.Record{Key: r.Key, Value: r.Value}}
			if err := keys.identify(ctx, &c); err != nil {
				return err
			}
			values.key = keys.key
			if err := values.encode(ctx, &c); err != nil {
				return err
			}
		}
		each(i, &c)
	}
	return nil
}

func (s *rowsServer) DigestRows(ctx context.Context, request *api.DigestRowsRequest) (*api.DigestRowsResponse, error) {
	digests := &api.Digests{Ids: make([][]byte, len(request.Rows)), Hashes: make([]uint64, len(request.Rows))}
	return &api.DigestRowsResponse{Digests: digests}, s.reading(ctx, request.Sink, func(b *binding, _ Readable) error {
		return s.translate(ctx, b, request.Rows, func(i int, c *Change) {
			if digests.Ids[i] = c.ID; c.Action == Put {
				digests.Hashes[i] = hashOf(c.Row)
			}
		})
	})
}

func (s *rowsServer) CompareRows(ctx context.Context, request *api.CompareRowsRequest) (*api.CompareRowsResponse, error) {
	if len(request.Ids) != len(request.Rows) {
		return nil, problem.New("api.request", "there are %d ids and %d rows", len(request.Ids), len(request.Rows))
	}
	differences := make([]*api.Difference, len(request.Ids))
	return &api.CompareRowsResponse{Differences: differences}, s.reading(ctx, request.Sink, func(b *binding, target Readable) error {
		places, wanted := map[string]int{}, make([][]byte, len(request.Ids))
		if err := s.translate(ctx, b, request.Rows, func(i int, c *Change) {
			differences[i] = &api.Difference{Key: target.Describe(request.Ids[i])}
			switch {
			case c.fault != nil:
				differences[i].Kind, differences[i].Cause = api.DifferenceKind_DIFFERENCE_KIND_PARKED, api.NewProblem(c.fault)
				return
			case c.Action == Put:
				differences[i].Kind, wanted[i] = api.DifferenceKind_DIFFERENCE_KIND_MISSING, c.Row
			}
			places[string(request.Ids[i])] = i
		}); err != nil {
			return err
		}
		return target.Fetch(ctx, request.Ids, func(id, row []byte) error {
			switch i, asked := places[string(id)]; {
			case !asked:
			case wanted[i] == nil:
				differences[i].Kind = api.DifferenceKind_DIFFERENCE_KIND_EXTRA
			default:
				d := differences[i]
				if d.Kind, d.Fields = api.DifferenceKind_DIFFERENCE_KIND_UNSPECIFIED, target.Differences(wanted[i], row); len(d.Fields) > 0 {
					d.Kind = api.DifferenceKind_DIFFERENCE_KIND_DIFFERING
				}
			}
			return nil
		})
	})
}
