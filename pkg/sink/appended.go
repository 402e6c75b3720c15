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

// Merger is an appended Target that may merge the rows which have the same key.
type Merger interface {
	// Merging returns a function that splits a row, for one goroutine, and names the columns that it leaves out. It is nil if no rows merge.
	Merging() (split func(row []byte) Merged, leftOut []string)
}

// Merged stands for a row of a Merger.
type Merged struct {
	// Key is a hash, and never 0.
	Key uint64
	// Sum is that of the rows which were merged, and Rest that of one of them.
	Sum, Rest uint64
}

// summary gathers what stands for some rows in a response.
type summary struct {
	// split is set if the target merges rows.
	split               func([]byte) Merged
	hashes, sums, rests []uint64
}

func (s *summary) add(row []byte) {
	if s.split != nil {
		s.put(s.split(row))
	} else {
		s.put(Merged{Key: hashOf(row)})
	}
}

// put takes the zero Merged for a row that the target cannot hold.
func (s *summary) put(m Merged) {
	if s.hashes = append(s.hashes, m.Key); s.split != nil {
		s.sums, s.rests = append(s.sums, m.Sum), append(s.rests, m.Rest)
	}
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
		var split func([]byte) Merged
		if merger, may := b.target.(Merger); may {
			split, terms.LeftOut = merger.Merging()
			terms.Merged = split != nil
		}
		if terms.WhyFewer, err = b.sendStored(ctx, split, stream.Send); err != nil {
			return err
		}
		if err := s.sendRecords(ctx, b, state.Ledger, from, split, stream.Send); err != nil {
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
func (b *binding) sendStored(ctx context.Context, split func([]byte) Merged, send func(*api.ReadAppendedResponse) error) (gone string, err error) {
	rows := summary{split: split}
	flush := func() error {
		full := rows
		rows = summary{split: split}
		return send(&api.ReadAppendedResponse{Stored: full.hashes, Sums: full.sums, Rests: full.rests})
	}
	add := func(row []byte) error {
		if rows.add(row); len(rows.hashes) < scanRows {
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
func (s *rowsServer) sendRecords(ctx context.Context, b *binding, l *Ledger, from bus.Offsets, split func([]byte) Merged, send func(*api.ReadAppendedResponse) error) error {
	t := b.translatorOf(b.topic.Topic, s.service.Registry)
	t.streamID = l.Basis.TopicID
	asStored := func(row []byte) []byte { return row }
	if archive, respells := b.target.(Archive); respells {
		respell, respelt := archive.NewRespeller(), []byte(nil)
		asStored = func(row []byte) []byte {
			respelt = respell(respelt[:0], row)
			return respelt
		}
	}
	var c Change
	_, err := s.service.Cluster.ReadToEnd(ctx, from, func(records []bus.Record) error {
		response, rows := &api.ReadAppendedResponse{}, summary{split: split}
		for _, r := range records {
			c = Change{record: r}
			if err := t.complete(ctx, &c); err != nil {
				return err
			}
			switch {
			case c.Action == Put:
				rows.add(asStored(c.Row))
			case c.fault != nil:
				rows.put(Merged{})
			default:
				continue
			}
			response.Partitions, response.Offsets = append(response.Partitions, r.ID), append(response.Offsets, r.Offset)
		}
		response.Hashes, response.Sums, response.Rests = rows.hashes, rows.sums, rows.rests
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
