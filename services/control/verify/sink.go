package verify

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/spec"
)

// sinkSide is a sink's target. Only its service knows the form that rows take there.
type sinkSide struct {
	*run
	sink     spec.Sink
	name     *api.SinkName
	relation *relation
	client   api.TargetRowsServiceClient
	// early is a scan that was started for the first survey.
	early *scan
}

func (v *run) sinkExam(sink spec.Sink) *exam {
	r := v.byTopic[sink.From]
	return &exam{side: &sinkSide{run: v, sink: sink, name: v.sinkName(sink), relation: r}, name: "sink " + sink.Name, unit: sink.Unit().Name, relation: r}
}

func (v *run) sinkName(sink spec.Sink) *api.SinkName {
	return &api.SinkName{PipelineJson: catalog.PipelineJSON(v.excerpts.Sink(sink)), Sink: sink.Name}
}

const hashBytes = 8

// survey lays the hashes of the expected rows beside those of the target's, in order of ID.
func (s *sinkSide) survey(ctx context.Context, suspect func(id, key []byte)) (rows int64, err error) {
	have := s.early
	if s.early = nil; have == nil {
		have = s.startScan(ctx)
	}
	defer have.close()
	conn, err := s.replica(ctx, s.sink.Unit())
	if err != nil {
		return 0, err
	}
	s.client = api.NewTargetRowsServiceClient(conn)
	want := s.disk.newShelf()
	defer want.drop()
	if err := s.digestAll(ctx, want); err != nil {
		return 0, err
	}
	if <-have.done; have.err != nil {
		return 0, have.err
	}
	err = merge(ctx, want, have.hashes, func(id, a, b []byte) error {
		if a == nil {
			suspect(id, nil)
		} else if rows++; !bytes.Equal(a[:hashBytes], b) {
			suspect(id, a[hashBytes:])
		}
		return nil
	})
	return rows, err
}

// scan is a read of a whole target, which goes on beside the run, on a disk of its own.
type scan struct {
	stop context.CancelFunc
	done chan struct{}
	// These are the scan's until it is done.
	hashes *shelf
	err    error
}

func (s *sinkSide) startScan(ctx context.Context) *scan {
	s.scans++
	ctx, stop := context.WithCancel(ctx)
	one := &scan{stop: stop, done: make(chan struct{}), hashes: newDisk(s.Dir, fmt.Sprintf("scan-%d-", s.scans), s.disk.budget).newShelf()}
	go func() {
		defer close(one.done)
		one.err = s.scanInto(ctx, one.hashes)
	}()
	return one
}

func (s *scan) close() {
	s.stop()
	<-s.done
	s.hashes.drop()
}

func (s *sinkSide) scanInto(ctx context.Context, hashes *shelf) error {
	conn, err := s.replica(ctx, s.sink.Unit())
	if err != nil {
		return err
	}
	stream, err := api.NewTargetRowsServiceClient(conn).ScanTarget(ctx, &api.ScanTargetRequest{Sink: s.name})
	var hash [hashBytes]byte
	for err == nil {
		var response *api.ScanTargetResponse
		response, err = stream.Recv()
		for i, id := range response.GetDigests().GetIds() {
			hashes.set(id, binary.BigEndian.AppendUint64(hash[:0], response.Digests.Hashes[i]))
		}
	}
	if !errors.Is(err, io.EOF) {
		return about(s.sink.Unit(), err)
	}
	hashes.settle()
	return hashes.disk.err
}

// digestsAhead is how many batches a sink works on while control makes the next.
const digestsAhead = 2

// digestAll stores the hash and key of each expected row.
func (s *sinkSide) digestAll(ctx context.Context, hashes *shelf) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// pending has, for each call under way, what waits for it and stores its answer.
	var pending []func() error
	var stored, arena []byte
	var slab []api.KeyedRow
	settle := func(left int) (err error) {
		for ; err == nil && len(pending) > left; pending = slices.Delete(pending, 0, 1) {
			err = pending[0]()
		}
		return err
	}
	rows := batch[*api.KeyedRow]{send: func(rows []*api.KeyedRow) error {
		var digests *api.Digests
		done := make(chan error, 1)
		go func() {
			var err error
			digests, err = s.digest(ctx, rows)
			done <- err
		}()
		pending = append(pending, func() error {
			err := <-done
			for i, id := range digests.GetIds() {
				stored = append(binary.BigEndian.AppendUint64(stored[:0], digests.Hashes[i]), rows[i].Key...)
				hashes.set(id, stored)
			}
			s.count(len(rows))
			return err
		})
		return settle(digestsAhead)
	}}
	if err := rows.finish(s.relation.expected.each(ctx, func(_, stored []byte) error {
		if len(stored) > cap(arena)-len(arena) {
			arena = make([]byte, 0, max(len(stored), aheadBytes))
		}
		if len(slab) == 0 {
			slab = make([]api.KeyedRow, 256)
		}
		arena = append(arena, stored...)
		e, r := parseEntry(arena[len(arena)-len(stored):]), &slab[0]
		r.Key, r.Value, slab = e.key, e.value, slab[1:]
		return rows.add(r, len(stored))
	})); err != nil {
		return err
	}
	return settle(0)
}

func (s *sinkSide) digest(ctx context.Context, rows []*api.KeyedRow) (*api.Digests, error) {
	response, err := s.client.DigestRows(ctx, &api.DigestRowsRequest{Sink: s.name, Rows: rows})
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
	request := &api.CompareRowsRequest{Sink: s.name}
	for _, one := range suspects {
		request.Ids, request.Rows = append(request.Ids, one.id), append(request.Rows, &api.KeyedRow{Key: one.key, Value: one.want})
	}
	response, err := s.client.CompareRows(ctx, request)
	for i, d := range response.GetDifferences() {
		suspects[i].Difference = d
	}
	return about(s.sink.Unit(), err)
}
