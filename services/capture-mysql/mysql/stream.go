package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/google/uuid"

	"braid/pkg/capture"
	"braid/pkg/mysqldb"
	"braid/pkg/row"
)

// A batch ends at one of these.
const (
	batchChanges = 1000
	batchBytes   = 512 << 10
)

// stream follows one server's log.
type stream struct {
	source  *source
	log     *xaLog
	decoder *decoder
	server  uuid.UUID
	// id tells its progress from that of any other stream, whose files may be another server's.
	id uint64
}

// Stream implements capture.Source.
func (s *source) Stream(ctx context.Context, from capture.Position) (capture.Stream, error) {
	at, err := parsePosition(from)
	if err != nil {
		return nil, err
	}
	h, err := loadHistory(ctx, s.db)
	if err == nil {
		err = s.checkHistory(ctx, h, &at)
	}
	if err != nil {
		return nil, err
	}
	c, err := s.loadCatalog(ctx)
	if err != nil {
		return nil, err
	}
	// The last transaction is asked for again, to see that it is still the same one.
	passed := at.done
	if !h.purged.has(at.last.gtid) {
		passed = passed.minus(gtidSet{{at.last.gtid, at.last.number}})
	}
	log, err := s.dumpAfter(ctx, passed, uuid.NewSHA1(uuid.Nil, []byte(s.Name)))
	if err != nil {
		return nil, err
	}
	st := &stream{source: s, log: &xaLog{dump: log, source: s, prepared: map[string]*branch{}}, server: h.server, id: rand.Uint64()}
	at.server, at.progress = h.server, progress{stream: st.id}
	st.decoder = newDecoder(c, at, s.forgetReader)
	s.streamed.Store(&from)
	return st, nil
}

func (s *source) loadCatalog(ctx context.Context) (*catalog, error) {
	settings, err := s.variables(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := s.loadTables(ctx, s.TableNames())
	if err != nil {
		return nil, err
	}
	cascades, err := s.loadCascades(ctx, s.TableNames())
	if err != nil {
		return nil, err
	}
	c := &catalog{fold: s.fold, charsets: &s.charsets, logsCascades: settings.logsCascades()}
	for _, spec := range s.Source.Tables {
		name := capture.NameOf(spec)
		t := target{name: s.fold(name), schema: spec.Topic.Schema, stream: spec.Topic.Stream}
		if found := tables[name]; found != nil {
			t.generated = slices.ContainsFunc(found.columns, func(c column) bool { return c.generated && row.Index(t.schema.Columns, c.name) >= 0 })
		}
		for _, parent := range ancestors(cascades, name) {
			if !t.stream {
				t.parents = append(t.parents, s.fold(parent))
			}
		}
		c.targets = append(c.targets, t)
	}
	return c, nil
}

// Next implements capture.Stream.
func (s *stream) Next(ctx context.Context) ([]capture.Change, error) {
	defer context.AfterFunc(ctx, s.log.close)()
	d := s.decoder
	for size := 0; ; {
		e, err := s.log.next(ctx, d.repeated)
		if err == nil {
			err = d.decode(ctx, &e, s.log.end)
		}
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		// The server sends a transaction only once all of it is logged, so the rest of an open one is on its way.
		size += len(e.body)
		if n := len(d.changes); n >= batchChanges || n > 0 && (size >= batchBytes || !d.open && !s.log.atHand()) {
			last := d.changes[n-1].Position
			s.source.streamed.Store(&last)
			return d.takeChanges(), nil
		}
	}
}

// explain tells a purged log from the other causes of the server's one error for all of them.
func (s *stream) explain(ctx context.Context, err error) error {
	if errors.Is(err, errMalformed) {
		return fmt.Errorf("%w, before byte %d of %s", err, s.log.end.offset, s.log.end.file)
	}
	if mysqldb.Number(err) != unreadableLog {
		return err
	}
	h, failed := loadHistory(ctx, s.source.db)
	if failed != nil || h.server != s.server {
		return err
	}
	return cmp.Or(s.source.checkHistory(ctx, h, &s.decoder.at), err)
}

// Acknowledge implements capture.Stream. The server keeps nothing for a reader.
func (s *stream) Acknowledge(capture.Position) {}

// Fence implements capture.Stream. It is the end of the server's files, since a transaction is visible a moment before it counts as executed.
func (s *stream) Fence(ctx context.Context) (capture.Position, error) {
	conn, err := s.source.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := s.confirmServer(ctx, conn); err != nil {
		return nil, err
	}
	status, err := s.source.logStatus(ctx, conn)
	return (&position{progress: status.end.progress(s.id)}).appendTo(nil), err
}

func (s *stream) confirmServer(ctx context.Context, db querier) error {
	server, err := serverID(ctx, db)
	if err == nil && server != s.server {
		return fmt.Errorf("the URL now leads to server %s, and the log being read is that of %s", server, s.server)
	}
	return err
}

// Reached implements capture.Stream.
func (s *stream) Reached(at, fence capture.Position) bool {
	return headOf(at).progress.reached(headOf(fence).progress)
}

// Retained implements capture.Stream. As it is called every few seconds, it also confirms that the log is still fit to read.
func (s *stream) Retained(ctx context.Context) (int64, error) {
	settings, err := s.source.variables(ctx)
	if err != nil {
		return 0, err
	}
	cascades, err := s.source.cascadeProblems(ctx, settings)
	return 0, cmp.Or(err, append(settingProblems(settings), cascades...).Err(), s.confirmServer(ctx, s.source.db))
}

// Close implements capture.Stream.
func (s *stream) Close() {
	s.log.endReplay()
	s.log.close()
}
