package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
)

// repairPasses allows for a repair that a write overtakes.
const repairPasses = 2

// emitKeys bounds the keys that a source looks up while its log waits.
const emitKeys = 500

// repair mends the copies from the sources downwards, since mending a topic mends most of what reads it.
func (v *run) repair(ctx context.Context, exams []*exam) error {
	for range repairPasses {
		damaged, feeding := []*exam{}, map[*relation]bool{}
		for _, e := range exams {
			if n, err := v.mendable(ctx, e, func(*suspect) error { return nil }); err != nil {
				return err
			} else if n > 0 {
				damaged = append(damaged, e)
				e.relation.upstream(feeding)
			}
		}
		for _, c := range v.causes.lasting() {
			if r := v.byTopic[c.garbled]; r != nil && r.feed != nil && !r.topic.Foreign {
				feeding[r] = true
			}
		}
		if len(feeding) == 0 {
			return nil
		}
		// topics holds the last exam of each topic that Braid writes and others can read.
		topics := map[*relation]*exam{}
		var tables, views []*exam
		for _, r := range v.relations {
			if !feeding[r] || r.feed == nil || r.topic.Foreign {
				continue
			}
			if topics[r] = v.topicExam(r); r.view == nil {
				tables = append(tables, topics[r])
			} else {
				views = append(views, topics[r])
			}
		}
		sinks := slices.DeleteFunc(slices.Clone(damaged), func(e *exam) bool { return e.unit == "" })
		for _, layer := range []struct {
			exams []*exam
			mend  func(context.Context, *exam) error
		}{
			{tables, v.mendTable},
			{views, v.mendView},
			{sinks, func(ctx context.Context, e *exam) error { return v.mendSink(ctx, e, topics[e.relation]) }},
		} {
			if err := v.mendLayer(ctx, layer.exams, layer.mend); err != nil {
				return err
			}
		}
		// Whatever reads a mended topic may have changed.
		if err := v.examine(ctx, exams); err != nil {
			return err
		}
	}
	return nil
}

// mendLayer finds what still differs in some copies, mends that, and lets it flow on.
func (v *run) mendLayer(ctx context.Context, exams []*exam, mend func(context.Context, *exam) error) error {
	if err := v.examine(ctx, exams); err != nil {
		return err
	}
	before := len(v.report.Repairs)
	for _, e := range exams {
		v.begin("mending %s", e.name)
		if err := mend(ctx, e); err != nil {
			return err
		}
	}
	if len(v.report.Repairs) == before {
		return nil
	}
	return v.advance(ctx)
}

// mendable passes on, and counts, the confirmed differences that are not parked. Writing a parked key again would only park it again.
func (v *run) mendable(ctx context.Context, e *exam, f func(*suspect) error) (n int64, err error) {
	index := v.causes.lasting()
	err = e.each(ctx, func(s *suspect) error {
		if index.explain(e, s); s.state != confirmed || s.Cause != nil {
			return nil
		}
		n++
		return f(s)
	})
	return n, err
}

func (v *run) did(n int64, format string, args ...any) {
	if n > 0 {
		v.report.Repairs = append(v.report.Repairs, fmt.Sprintf(format, args...)+fmt.Sprintf(": %d", n))
	}
}

// removeStrays deletes the records that lie outside their key's partition, where no later record would replace them.
// It passes on each key that has had such a record or delete, once the topic's readers have seen the deletes.
func (v *run) removeStrays(ctx context.Context, r *relation, f func(key []byte) error) error {
	var n int64
	tombstones := batch[bus.Record]{send: func(records []bus.Record) error { return v.Cluster.Send(ctx, records...) }}
	if err := tombstones.finish(r.feed.strays.each(ctx, func(_, stored []byte) error {
		e := parseEntry(stored)
		if len(e.value) == 0 {
			return nil
		}
		n++
		return tombstones.add(bus.Record{Partition: bus.Partition{Topic: r.topic.Name, ID: e.record.ID}, Key: bytes.Clone(e.record.Key)}, len(e.record.Key))
	})); err != nil {
		return err
	}
	if v.did(n, "records deleted from topic %s that were in the wrong partition", r.topic.Name); n > 0 {
		if err := v.flush(ctx); err != nil {
			return err
		}
	}
	strays := r.feed.strays
	defer strays.drop()
	r.feed.strays = v.disk.newShelf()
	return strays.each(ctx, func(_, stored []byte) error { return f(bytes.Clone(parseEntry(stored).key)) })
}

// mendTable has capture write the keys again, from the database.
func (v *run) mendTable(ctx context.Context, e *exam) error {
	r := e.relation
	var n int64
	keys := batch[[]byte]{send: func(keys [][]byte) error {
		for some := range slices.Chunk(keys, emitKeys) {
			request := &api.EmitRowsRequest{Pipeline: v.Pipeline.Name, Source: r.source.Name, Topic: r.topic.Name, Keys: some}
			if _, err := holders(ctx, v, r.source.Unit(), func(ctx context.Context, conn *grpc.ClientConn) (*api.EmitRowsResponse, error) {
				return api.NewSourceRowsServiceClient(conn).EmitRows(ctx, request)
			}); err != nil {
				return err
			}
			n += int64(len(some))
			v.count(len(some))
		}
		return nil
	}}
	add := func(key []byte) error { return keys.add(key, len(key)) }
	err := v.removeStrays(ctx, r, func(key []byte) error {
		if stored := e.suspects.get(r.identifyEncoded(key)); stored != nil && stored[0] == confirmed {
			return nil // it follows below
		}
		return add(key)
	})
	if err == nil {
		_, err = v.mendable(ctx, e, func(s *suspect) error { return add(s.key) })
	}
	err = keys.finish(err)
	v.did(n, "keys of %s written again to topic %s", r.name(), r.topic.Name)
	return err
}

// mendView has the joiner drop its state of each of the view's stages. Its recovery writes only what differs.
func (v *run) mendView(ctx context.Context, e *exam) error {
	r := e.relation
	// What a stray did to a sink is mended there, from the key's own record.
	if err := v.removeStrays(ctx, r, func([]byte) error { return nil }); err != nil {
		return err
	}
	n, err := v.mendable(ctx, e, func(*suspect) error { return nil })
	if n == 0 || err != nil {
		return err
	}
	for i := range r.view.Stages {
		request := &api.RebuildStageRequest{Pipeline: v.Pipeline.Name, Unit: r.view.Unit(i).Name}
		if _, err := holders(ctx, v, r.view.Unit(i), func(ctx context.Context, conn *grpc.ClientConn) (*api.RebuildStageResponse, error) {
			return api.NewRebuildServiceClient(conn).RebuildStage(ctx, request)
		}); err != nil {
			return err
		}
	}
	v.did(n, "%s rebuilt, for keys that differed in topic %s", r.name(), r.topic.Name)
	return nil
}

// mendSink has the sink store the topic's last record of each key, or delete
// the row if there is none. A target thus never holds what its topic does not.
// topic is nil where others write it.
func (v *run) mendSink(ctx context.Context, e, topic *exam) error {
	r, sink := e.relation, e.side.(*sinkSide).sink
	// A row that only the sink seems to have may be one that the topic still has wrongly.
	if topic != nil {
		keys := e.byKey(ctx, func(*suspect) {})
		if err := keys.finish(topic.each(ctx, func(s *suspect) error { return keys.add(s.key, len(s.key)) })); err != nil {
			return err
		}
	}
	since := map[int32]int64{}
	for p, offset := range r.feed.position {
		since[p.ID] = offset
	}
	// Deletes go first: a target may take an ID of another type for the right one.
	for _, deleting := range []bool{true, false} {
		var n int64
		changes := batch[func(*api.RewriteRowsRequest)]{send: func(changes []func(*api.RewriteRowsRequest)) error {
			request := &api.RewriteRowsRequest{Pipeline: v.Pipeline.Name, Sink: sink.Name, Since: since}
			for _, add := range changes {
				add(request)
			}
			answers, err := holders(ctx, v, sink.Unit(), func(ctx context.Context, conn *grpc.ClientConn) (*api.RewriteRowsResponse, error) {
				return api.NewTargetRowsServiceClient(conn).RewriteRows(ctx, request)
			})
			for _, a := range answers {
				n += a.Written
			}
			v.count(len(changes))
			return err
		}}
		_, err := v.mendable(ctx, e, func(s *suspect) error {
			switch last := r.find(r.feed.mirror, s.key); {
			case deleting != (last.value == nil):
				return nil
			case deleting:
				return changes.add(func(to *api.RewriteRowsRequest) { to.DeleteIds = append(to.DeleteIds, s.id) }, len(s.id))
			default:
				record := &api.TopicRecord{Partition: last.record.ID, Offset: last.record.Offset, Key: last.record.Key, Value: last.value}
				return changes.add(func(to *api.RewriteRowsRequest) { to.Records = append(to.Records, record) }, len(last.value))
			}
		})
		if err := changes.finish(err); err != nil {
			return err
		}
		v.did(n, "rows %s sink %s", map[bool]string{true: "deleted from", false: "written again to"}[deleting], sink.Name)
	}
	return nil
}
