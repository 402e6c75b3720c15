package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"braid/pkg/capture"
	"braid/pkg/problem"
)

// position is a capture.Position. What it resumes from is the same on every server that has these transactions.
type position struct {
	// done has the transactions that are wholly passed on.
	done gtidSet
	// last is the newest transaction that the log has begun to give, or zero.
	last witness
	// If rows is not 0, last is passed on up to that row of the table whose name has this hash. Rows are not
	// counted by event, since a replica packs them anew, nor all together, since the captured tables may change.
	table, rows uint64
	// server gave the position.
	server uuid.UUID
	// progress is only for fences.
	progress progress
}

// progress is how far one stream has read its server's files.
type progress struct{ stream, file, offset uint64 }

// place is a byte of one server's log.
type place struct {
	file   string
	offset uint64
}

func (p place) progress(stream uint64) progress {
	number, _ := strconv.ParseUint(p.file[strings.LastIndexByte(p.file, '.')+1:], 10, 64)
	return progress{stream, number, p.offset}
}

func (p progress) reached(q progress) bool {
	return p.stream == q.stream && (p.file > q.file || p.file == q.file && p.offset >= q.offset)
}

func (p place) reached(q place) bool { return p.progress(0).reached(q.progress(0)) }

const positionVersion = 1

func (p *position) appendTo(dst []byte) []byte {
	dst = append(dst, positionVersion)
	for _, n := range [...]uint64{p.table, p.rows, p.progress.stream, p.progress.file, p.progress.offset, p.last.micros} {
		dst = binary.LittleEndian.AppendUint64(dst, n)
	}
	dst = p.last.appendTo(append(dst, p.server[:]...))
	for _, r := range p.done {
		dst = binary.LittleEndian.AppendUint64(r.appendTo(dst), uint64(r.last))
	}
	return dst
}

// setRow changes table and rows in an encoded position.
func setRow(encoded []byte, table, rows uint64) {
	binary.LittleEndian.PutUint64(encoded[1:], table)
	binary.LittleEndian.PutUint64(encoded[9:], rows)
}

// readHead reads all but done.
func readHead(in *cursor) (p position) {
	if in.uint(1) != positionVersion {
		in.fail()
	}
	p.table, p.rows, p.progress, p.last.micros = in.uint(8), in.uint(8), progress{in.uint(8), in.uint(8), in.uint(8)}, in.uint(8)
	copy(p.server[:], in.next(len(p.server)))
	p.last.gtid = readGTID(in)
	return p
}

func headOf(encoded capture.Position) position { return readHead(&cursor{rest: encoded}) }

func parsePosition(encoded capture.Position) (position, error) {
	in := cursor{rest: encoded}
	p := readHead(&in)
	for len(in.rest) > 0 {
		p.done = append(p.done, gtidRun{readGTID(&in), int64(in.uint(8))})
	}
	if in.failed {
		return p, errors.New("the stored position is not one of MySQL's")
	}
	return p, nil
}

// begun returns the transactions of which anything may have been passed on.
func (p *position) begun() gtidSet {
	if p.last.number == 0 {
		return p.done
	}
	return slices.Clone(p.done).with(p.last.gtid)
}

// Begin implements capture.Source.
func (s *source) Begin(ctx context.Context) (_ capture.Position, err error) {
	var at position
	if at.server, err = serverID(ctx, s.db); err == nil {
		at.done, err = gtids(ctx, s.db, "gtid_executed")
	}
	return at.appendTo(nil), err
}

// history is the transactions that a server has.
type history struct {
	server                       uuid.UUID
	committing, executed, purged gtidSet
}

func loadHistory(ctx context.Context, db querier) (h history, err error) {
	var errs [4]error
	h.server, errs[0] = serverID(ctx, db)
	// In this order, a transaction that moves from one set to the next is not missed.
	h.committing, errs[1] = gtids(ctx, db, "gtid_owned")
	h.executed, errs[2] = gtids(ctx, db, "gtid_executed")
	h.purged, errs[3] = gtids(ctx, db, "gtid_purged")
	return h, errors.Join(errs[:]...)
}

// checkHistory says why a server cannot go on from a position. The server itself would start without a word after a failover that lost commits.
func (s *source) checkHistory(ctx context.Context, h history, at *position) error {
	begun := at.begun()
	related := h.server == at.server || h.executed.mentions(at.server) ||
		slices.ContainsFunc(begun, func(r gtidRun) bool { return h.executed.mentions(r.server) })
	if !related {
		return fmt.Errorf("%w: server %s has none of the transactions of server %s", capture.ErrReplaced, h.server, at.server)
	}
	if missing := begun.minus(h.executed).minus(h.committing); len(missing) > 0 {
		replica, err := s.isReplica(ctx)
		switch {
		case err != nil:
			return err
		case replica:
			return problem.New("mysql.replica_behind", "source %s is a replica that has yet to apply %.300s, which capture has read", s.Source.Name, missing).
				WithFix("let it catch up; if it has been promoted: RESET REPLICA ALL;")
		}
		return fmt.Errorf("%w: capture had read %.300s, which the server does not have", capture.ErrRewound, missing)
	}
	if gone := h.purged.minus(at.done); len(gone) > 0 {
		return fmt.Errorf("%w: the server has purged %.300s from its binary log (see binlog_expire_logs_seconds)", capture.ErrLost, gone)
	}
	return nil
}
