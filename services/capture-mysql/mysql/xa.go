package mysql

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/capture"
)

// These events are Braid's own. The first starts an XA transaction, and the second stands for rows that are not to be had.
const (
	beginEvent replication.EventType = 250 + iota
	gapEvent
)

// heldBytes bounds the events of prepared transactions that are kept in memory.
const heldBytes = 8 << 20

// branch is an XA transaction that has been logged and has not ended.
type branch struct {
	xid string
	// start is its first event's place.
	start place
	// events are all of its own, if held is set. Otherwise they are read from the log again.
	events []event
	held   bool
	bytes  int
}

// xaLog is a log in which XA transactions look like any other. The server logs their rows
// when they are prepared, and only their names when they end. Here the first is empty, and the commit has the rows.
//
// Nothing of this is stored. A commit whose rows a new stream has not seen is looked for in the server's files.
type xaLog struct {
	*dump
	source   *source
	prepared map[string]*branch
	held     int
	// start is that of the transaction being read, and recording is set if that prepares a branch.
	start     place
	recording *branch
	// replay gives the events of a branch that has committed, through its XID event. again is the log that it reads, if any.
	replay func() (event, error)
	again  *dump
}

// xaStep returns the verb and the name of an event such as XA COMMIT X'61',X'62',1.
func xaStep(e *event) (verb, xid string) {
	if e.kind != replication.QUERY_EVENT {
		return "", ""
	}
	q, _ := readQuery(e)
	if rest, isXA := bytes.CutPrefix(q.text, []byte("XA ")); isXA {
		first, second, _ := bytes.Cut(rest, []byte(" "))
		return string(first), string(second)
	}
	return "", ""
}

// isPartOfBranch tells a transaction's own events from those around it.
func isPartOfBranch(e *event) bool {
	return rowsKind(e.kind) != capture.Progress || e.kind == replication.TABLE_MAP_EVENT || e.kind == replication.QUERY_EVENT || e.kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

// isOnePhase reports whether the event that ends a branch also commits it.
func isOnePhase(e *event) bool { return len(e.body) > 0 && e.body[0] != 0 }

// next returns the next event. unwanted says that the rows of the transaction being read are not needed.
func (x *xaLog) next(ctx context.Context, unwanted bool) (event, error) {
	for x.replay == nil {
		e, err := x.dump.next()
		if err != nil {
			return e, err
		}
		verb, xid := xaStep(&e)
		switch b := x.recording; {
		case e.isGTID():
			x.start = e.at
		case verb == "START":
			x.recording = &branch{xid: xid, start: x.start, held: true}
			return event{kind: beginEvent}, nil
		case verb == "ROLLBACK":
			x.release(x.prepared[xid])
			x.release(b)
			x.recording = nil
			return event{kind: replication.XID_EVENT}, nil
		case verb == "COMMIT":
			return event{kind: beginEvent}, x.commit(ctx, xid, x.prepared[xid], unwanted)
		case b == nil:
		case e.kind == replication.XA_PREPARE_LOG_EVENT:
			if x.recording = nil; isOnePhase(&e) {
				return event{kind: beginEvent}, x.commit(ctx, b.xid, b, unwanted)
			}
			x.release(x.prepared[b.xid])
			x.prepared[b.xid] = b
			return event{kind: replication.XID_EVENT}, nil
		case isPartOfBranch(&e):
			x.record(e)
			continue
		}
		return e, nil
	}
	if x.again != nil {
		defer context.AfterFunc(ctx, x.again.close)()
	}
	e, err := x.replay()
	if e.kind == replication.XID_EVENT {
		x.endReplay()
	}
	return e, err
}

func (x *xaLog) record(e event) {
	const overhead = 80
	b := x.recording
	if b.held = b.held && x.held+len(e.body)+overhead <= heldBytes; !b.held {
		x.held, b.bytes, b.events = x.held-b.bytes, 0, nil
		return
	}
	e.body, e.owned = bytes.Clone(e.body), true
	b.events, b.bytes, x.held = append(b.events, e), b.bytes+len(e.body)+overhead, x.held+len(e.body)+overhead
}

func (x *xaLog) release(b *branch) {
	if b != nil {
		x.held -= b.bytes
		delete(x.prepared, b.xid)
	}
}

// commit starts to replay a branch, which is nil if it has not been seen.
func (x *xaLog) commit(ctx context.Context, xid string, b *branch, unwanted bool) (err error) {
	if b == nil && !unwanted {
		if b, err = x.search(ctx, xid); err != nil {
			return fmt.Errorf("look for a prepared XA transaction: %w", err)
		}
	}
	switch x.release(b); {
	case unwanted:
		x.replayEvents()
	case b == nil:
		x.replayEvents(event{kind: gapEvent})
	case b.held:
		x.replayEvents(b.events...)
	default:
		x.again, err = x.source.dumpFrom(ctx, b.start)
		x.replay = x.readAgain
	}
	return err
}

func (x *xaLog) replayEvents(events ...event) {
	x.replay = func() (e event, _ error) {
		if len(events) == 0 {
			return event{kind: replication.XID_EVENT}, nil
		}
		e, events = events[0], events[1:]
		return e, nil
	}
}

func (x *xaLog) readAgain() (event, error) {
	for {
		switch e, err := x.again.next(); {
		case err != nil: // if its file has been purged, the next stream's search finds that out
			return e, fmt.Errorf("read a prepared XA transaction again: %w", err)
		case e.kind == replication.XA_PREPARE_LOG_EVENT:
			return event{kind: replication.XID_EVENT}, nil
		case isPartOfBranch(&e):
			return e, nil
		}
	}
}

func (x *xaLog) endReplay() {
	if x.again != nil {
		x.again.close()
	}
	x.replay, x.again = nil, nil
}

// search returns the last branch of a name before the transaction being read, or nil if its file is gone.
func (x *xaLog) search(ctx context.Context, xid string) (*branch, error) {
	var files []string
	var file string
	if err := eachRow(ctx, x.source.db, "SHOW BINARY LOGS", func() { files = append(files, file) }, &file); err != nil {
		return nil, err
	}
	for i := slices.Index(files, x.start.file); i >= 0; i-- {
		until := x.start
		if files[i] != x.start.file {
			until = place{files[i+1], 0}
		}
		open, err := x.source.openBranches(ctx, files[i], until)
		if err != nil {
			return nil, err
		}
		// Those of the present file are known to be open still, and will not need a search each.
		for name, b := range open {
			if until == x.start && x.prepared[name] == nil {
				x.prepared[name] = b
			}
		}
		if b := open[xid]; b != nil {
			return b, nil
		}
	}
	return nil, nil
}

// openBranches returns those that are prepared between the start of a file and a place, and do not end there.
func (s *source) openBranches(ctx context.Context, file string, until place) (map[string]*branch, error) {
	log, err := s.dumpFrom(ctx, place{file, firstEvent})
	if err != nil {
		return nil, err
	}
	defer log.close()
	open := map[string]*branch{}
	var start place
	var name string
	err = log.readTo(ctx, until, func(e *event) error {
		switch verb, xid := xaStep(e); {
		case e.isGTID():
			start = e.at
		case verb == "START":
			name = xid
		case verb == "COMMIT", verb == "ROLLBACK":
			delete(open, xid)
		case e.kind == replication.XA_PREPARE_LOG_EVENT && !isOnePhase(e):
			open[name] = &branch{xid: name, start: start}
		}
		return nil
	})
	return open, err
}
