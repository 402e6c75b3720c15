package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/problem"
)

// CodeUnreadable is that of the problem of a target whose rows cannot be compared.
const CodeUnreadable = "sink.unreadable"

// Former is an appended Target whose rows depend on what Bind found.
type Former interface {
	// Form changes when rows that are already stored may no longer read back as the Codec would now write them.
	Form() string
}

// Archive is an appended Target that is not Readable, and whose users may take rows away.
type Archive interface {
	// ReadBack passes every row that is left to each, and says why others may be gone.
	ReadBack(ctx context.Context, each func(row []byte) error) (gone string, err error)
	// NewRespeller returns a function that appends a Codec's row as ReadBack would give it. That serves one goroutine.
	NewRespeller() func(dst, row []byte) []byte
}

// form stands for all that decides which row a record is appended as.
func (b *binding) form() string {
	parts := []any{b.topic.Topic, b.schema, b.sink.Files.Format}
	if f, depends := b.target.(Former); depends {
		parts = append(parts, f.Form())
	}
	text, _ := json.Marshal(parts) // none of its types can fail
	return fmt.Sprintf("%x", hashOf(text))
}

// inForm returns the checkpoint of a partition whose next rows will have this form.
func (c Checkpoint) inForm(form string) Checkpoint {
	if c.Form != form {
		c.Form, c.Since = form, c.Offset
	}
	return c
}

// ReadAppended reads the target before the topic, so that each row which the sink has written has its record.
func (s *rowsServer) ReadAppended(request *api.ReadAppendedRequest, stream api.TargetRowsService_ReadAppendedServer) error {
	ctx := stream.Context()
	return s.withTarget(request.Sink.GetPipelineJson(), request.Sink.GetSink(), func(b *binding) error {
		state, err := b.state(ctx)
		if err != nil {
			return err
		} else if !b.appends || !b.owns(state) {
			return problem.New(CodeUnreadable, "the replica that was asked finds nothing appended to %s", b)
		}
		if err := b.bind(ctx, false); err != nil {
			return err
		}
		terms := &api.AppendedTerms{Since: map[int32]int64{}, Distinct: state.Ledger.Alone && b.tellsRowsApart()}
		from, form := bus.Offsets{}, b.form()
		for id := range int32(state.Ledger.Basis.Partitions) {
			c, _ := state.checkpoint(id)
			from[bus.Partition{Topic: b.topic.Name, ID: id}], terms.Since[id] = 0, c.inForm(form).Since
		}
		if terms.WhyFewer, err = b.sendStored(ctx, stream.Send); err != nil {
			return err
		}
		if err := s.sendRecords(ctx, b, state.Ledger, from, stream.Send); err != nil {
			return err
		}
		if terms.WhyMore, err = s.whyMore(ctx, b, state.Ledger, from.Partitions()); err != nil {
			return err
		}
		return stream.Send(&api.ReadAppendedResponse{Terms: terms})
	})
}

// tellsRowsApart reports whether each row has its record's key and offset.
func (b *binding) tellsRowsApart() bool {
	f := b.newFlattener(nil)
	return f.offsetAt >= 0 && !slices.Contains(f.keyAt, -1)
}

// sendStored sends the hashes of the target's rows, and says why some may be gone.
func (b *binding) sendStored(ctx context.Context, send func(*api.ReadAppendedResponse) error) (gone string, err error) {
	var hashes []uint64
	flush := func() error {
		full := hashes
		hashes = nil
		return send(&api.ReadAppendedResponse{Stored: full})
	}
	add := func(row []byte) error {
		if hashes = append(hashes, hashOf(row)); len(hashes) < scanRows {
			return nil
		}
		return flush()
	}
	switch target := b.target.(type) {
	case Archive:
		gone, err = target.ReadBack(ctx, add)
	case Readable:
		err = target.Scan(ctx, func(_, row []byte) error { return add(row) })
	default:
		err = problem.New(CodeUnreadable, "%s cannot be read back", b)
	}
	if err != nil {
		return "", err
	}
	return gone, flush()
}

// sendRecords sends the hash of the row that each of the topic's records gives.
func (s *rowsServer) sendRecords(ctx context.Context, b *binding, l *Ledger, from bus.Offsets, send func(*api.ReadAppendedResponse) error) error {
	t := b.translatorOf(b.topic.Topic, s.service.Registry)
	t.streamID = l.Basis.TopicID
	hash := hashOf
	if archive, respells := b.target.(Archive); respells {
		respell, respelt := archive.NewRespeller(), []byte(nil)
		hash = func(row []byte) uint64 {
			respelt = respell(respelt[:0], row)
			return hashOf(respelt)
		}
	}
	var c Change
	_, err := s.service.Cluster.ReadToEnd(ctx, from, func(records []bus.Record) error {
		response := &api.ReadAppendedResponse{}
		for _, r := range records {
			c = Change{record: r}
			if err := t.identify(ctx, &c); err != nil {
				return err
			}
			if err := t.encode(ctx, &c); err != nil {
				return err
			}
			var sum uint64
			if c.Action == Put {
				sum = hash(c.Row)
			} else if c.fault == nil {
				continue
			}
			response.Hashes, response.Partitions, response.Offsets = append(response.Hashes, sum), append(response.Partitions, r.ID), append(response.Offsets, r.Offset)
		}
		return send(response)
	})
	return err
}

// whyMore says why the target may rightly have rows that no record of the topic gives, or nothing if it cannot.
func (s *rowsServer) whyMore(ctx context.Context, b *binding, l *Ledger, partitions []bus.Partition) (string, error) {
	if !l.Alone {
		return "it may have had rows before the sink began this topic", nil
	}
	starts, err := s.service.Cluster.Starts(ctx, partitions...)
	for _, start := range starts {
		if start > 0 {
			return "the oldest records have expired", nil
		}
	}
	if err != nil {
		return "", err
	}
	retentions, err := s.service.Cluster.Retentions(ctx, b.topic.Name)
	if strings.Contains(retentions[b.topic.Name].Policy, "compact") {
		return "compaction removes a key's older records", nil
	}
	return "", err
}
