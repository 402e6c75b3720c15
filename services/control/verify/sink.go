package verify

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"braid/pkg/api"
	"braid/pkg/spec"
)

// sinkSide is a sink's target. Only its service knows the form that rows take there.
type sinkSide struct {
	*run
	sink     spec.Sink
	relation *relation
	client   api.TargetRowsServiceClient
}

func (v *run) sinkExam(sink spec.Sink) *exam {
	r := v.byTopic[sink.From]
	return &exam{side: &sinkSide{run: v, sink: sink, relation: r}, name: "sink " + sink.Name, unit: sink.Unit().Name, relation: r}
}

func (s *sinkSide) name() *api.SinkName {
	return &api.SinkName{PipelineJson: s.pipelineJSON, Sink: s.sink.Name}
}

const hashBytes = 8

// survey lays the hashes of the expected rows beside those of the target's, in order of ID.
func (s *sinkSide) survey(ctx context.Context, suspect func(id, key []byte)) (rows int64, err error) {
	conn, err := s.replica(ctx, s.sink.Unit())
	if err != nil {
		return 0, err
	}
	s.client = api.NewTargetRowsServiceClient(conn)
	want, have := s.disk.newShelf(), s.disk.newShelf()
	if err := s.scan(ctx, have); err != nil {
		return 0, about(s.sink.Unit(), err)
	}
	if err := s.digestAll(ctx, want); err != nil {
		return 0, err
	}
	err = merge(ctx, want, have, func(id, a, b []byte) error {
		if a == nil {
			suspect(id, nil)
		} else if rows++; !bytes.Equal(a[:hashBytes], b) {
			suspect(id, a[hashBytes:])
		}
		return nil
	})
	return rows, err
}

func (s *sinkSide) scan(ctx context.Context, hashes *shelf) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.client.ScanTarget(ctx, &api.ScanTargetRequest{Sink: s.name()})
	var hash [hashBytes]byte
	for err == nil {
		var response *api.ScanTargetResponse
		response, err = stream.Recv()
		for i, id := range response.GetDigests().GetIds() {
			hashes.set(id, binary.BigEndian.AppendUint64(hash[:0], response.Digests.Hashes[i]))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// digestAll stores the hash and key of each expected row.
func (s *sinkSide) digestAll(ctx context.Context, hashes *shelf) error {
	var stored []byte
	rows := batch[*api.KeyedRow]{send: func(rows []*api.KeyedRow) error {
		digests, err := s.digest(ctx, rows)
		for i, id := range digests.GetIds() {
			stored = append(binary.BigEndian.AppendUint64(stored[:0], digests.Hashes[i]), rows[i].Key...)
			hashes.set(id, stored)
		}
		s.count(len(rows))
		return err
	}}
	return rows.finish(s.relation.expected.each(ctx, func(_, stored []byte) error {
		e := parseEntry(bytes.Clone(stored))
		return rows.add(&api.KeyedRow{Key: e.key, Value: e.value}, len(stored))
	}))
}

func (s *sinkSide) digest(ctx context.Context, rows []*api.KeyedRow) (*api.Digests, error) {
	response, err := s.client.DigestRows(ctx, &api.DigestRowsRequest{Sink: s.name(), Rows: rows})
	return response.GetDigests(), about(s.sink.Unit(), err)
}

func (s *sinkSide) ids(ctx context.Context, keys [][]byte) ([][]byte, error) {
	rows := make([]*api.KeyedRow, len(keys))
	for i, key := range keys {
		rows[i] = &api.KeyedRow{Key: key}
	}
	digests, err := s.digest(ctx, rows)
	return digests.GetIds(), err
}

func (s *sinkSide) compare(ctx context.Context, suspects []*suspect) error {
	request := &api.CompareRowsRequest{Sink: s.name()}
	for _, one := range suspects {
		request.Ids, request.Rows = append(request.Ids, one.id), append(request.Rows, &api.KeyedRow{Key: one.key, Value: one.want})
	}
	response, err := s.client.CompareRows(ctx, request)
	for i, d := range response.GetDifferences() {
		suspects[i].Difference = d
	}
	return about(s.sink.Unit(), err)
}
