package postgres

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
)

const (
	// A new position is reported within reportEvery, and an old one repeated after repeatEvery.
	reportEvery, repeatEvery = time.Second, 5 * time.Second
	// The server sends each message by itself. Within a transaction of over longTransaction rows, a read that
	// leaves the buffer mostly empty is followed by a pause, which spares both sides a wake-up for every few rows.
	longTransaction = 100
	readPause       = time.Millisecond
	readBytes       = 256 << 10
	// The server ends a connection that is silent for senderTimeout, and sends something at least twice as often, however busy.
	senderTimeout = 20 * time.Second
	// A batch ends at one of these.
	batchChanges = 1000
	batchBytes   = 512 << 10
	// epoch is the start of 2000, from which the protocol counts microseconds, in seconds since 1970.
	epoch = 946_684_800
)

// stream reads a slot. It takes the connection over from the driver, to read
// each message straight into the memory that its values share, and to report while a read blocks.
type stream struct {
	source  *source
	conn    net.Conn
	socket  dawdlingReader
	in      *bufio.Reader
	header  [5]byte
	decoder *decoder
	// opened is the position that the stream began with, and compared says that the server has
	// gone over its log up to there. Moving the slot sooner could hide a restore from the next reader.
	opened   pglogrepl.LSN
	compared atomic.Bool
	// acknowledged is the only position that the server is ever told.
	acknowledged atomic.Uint64
	closing      chan struct{}
	reporting    sync.WaitGroup
}

func (s *source) connectForReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config := s.pool.Config().ConnConfig.Config
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["wal_sender_timeout"] = fmt.Sprint(senderTimeout.Milliseconds())
	// The server warns of a missing publication, and leaves out its changes.
	config.RuntimeParams["client_min_messages"] = "warning"
	config.OnNotification = nil
	conn, err := pgconn.ConnectConfig(ctx, &config)
	if err != nil {
		return nil, s.connectError(err)
	}
	if err := conn.Exec(ctx, prepareSession).Close(); err != nil {
		conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

// Stream implements capture.Source.
func (s *source) Stream(ctx context.Context, from capture.Position) (_ capture.Stream, err error) {
	at, err := parsePosition(from)
	if err != nil {
		return nil, err
	}
	conn, err := s.connectForReplication(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx) // does nothing once the connection is taken over
	if at.timeline, err = checkHistory(ctx, conn, at); err != nil {
		return nil, err
	}
	confirmed, err := s.checkSlot(ctx, at)
	if err != nil {
		return nil, err
	}
	// Other publications give other transactions.
	if published := crc32.ChecksumIEEE([]byte(quoteAll(s.publications()))); published != at.published {
		at.last, at.published = witness{}, published
	}
	relations, err := s.loadCaptured(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	taken, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	st := &stream{source: s, conn: taken.Conn, opened: at.lsn, closing: make(chan struct{})}
	st.socket.PatientReader = capture.PatientReader{Conn: taken.Conn, Patience: senderTimeout * 3 / 2}
	st.in = bufio.NewReaderSize(&st.socket, readBytes)
	st.decoder = newDecoder(at, &layouts{s, relations}, s.streamed.add)
	if err := st.start(ctx, st.decoder.resume(confirmed)); err != nil {
		st.conn.Close()
		return nil, fmt.Errorf("start reading slot %s: %w", s.slotName(), err)
	}
	s.streaming.Store(true)
	st.reporting.Go(st.keepReporting)
	return st, nil
}

// checkSlot frees the slot, and makes sure that it reaches back to a position. The server would start later without a word.
func (s *source) checkSlot(ctx context.Context, at position) (confirmed pglogrepl.LSN, err error) {
	found, err := s.takeSlot(ctx, s.slotName())
	switch {
	case err != nil:
		return 0, err
	case found == nil || !found.Ours:
		return 0, fmt.Errorf("%w: slot %s is gone", capture.ErrLost, s.slotName())
	case found.Invalid:
		return 0, fmt.Errorf("%w: the server has invalidated slot %s", capture.ErrLost, s.slotName())
	case found.Confirmed > at.lsn:
		return 0, fmt.Errorf("%w: slot %s has moved on to %s, past %s", capture.ErrLost, s.slotName(), found.Confirmed, at.lsn)
	}
	return found.Confirmed, nil
}

// dawdlingReader lets the messages of a long transaction gather between its reads.
type dawdlingReader struct {
	capture.PatientReader
	// dawdle asks for a pause before a read that follows a short one. last is the size of that.
	dawdle bool
	last   int
}

func (r *dawdlingReader) Read(p []byte) (_ int, err error) {
	// TLS gives one record a read, however many are waiting.
	if _, secure := r.Conn.(*tls.Conn); !secure && r.dawdle && r.last < readBytes/32 {
		time.Sleep(readPause)
	}
	r.last, err = r.PatientReader.Read(p)
	return r.last, err
}

func (s *stream) start(ctx context.Context, from pglogrepl.LSN) error {
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	err := s.send(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', messages 'true', publication_names %s)",
		postgresdb.Quote(s.source.slotName()), from, literal(quoteAll(s.source.publications())))})
	for kind := byte(0); err == nil && kind != 'W'; { // CopyBothResponse
		kind, _, err = s.receive()
	}
	return err
}

func (s *stream) send(m pgproto3.FrontendMessage) error {
	encoded, err := m.Encode(nil)
	if err == nil {
		err = s.conn.SetWriteDeadline(time.Now().Add(senderTimeout))
	}
	if err == nil {
		_, err = s.conn.Write(encoded)
	}
	return err
}

// receive returns the next message, whose body is never overwritten, or the error that the server sent.
func (s *stream) receive() (kind byte, body []byte, err error) {
	if _, err := io.ReadFull(s.in, s.header[:]); err != nil {
		return 0, nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(s.header[1:]))) - 4
	if size < 0 {
		return 0, nil, errMalformed
	}
	kind, body = s.header[0], s.decoder.bytes.Take(size)
	if _, err := io.ReadFull(s.in, body); err != nil {
		return 0, nil, err
	}
	if kind != 'E' && kind != 'N' {
		return kind, body, nil
	}
	var report pgproto3.ErrorResponse
	if err := report.Decode(body); err != nil {
		return 0, nil, err
	}
	const undefinedObject = "42704"
	switch {
	case report.Code == undefinedObject || report.Routine == "LoadPublications":
		return 0, nil, fmt.Errorf("%w: %s", capture.ErrLost, report.Message)
	case kind == 'E':
		return 0, nil, pgconn.ErrorResponseToPgError(&report)
	}
	return kind, body, nil
}

// Next implements capture.Stream.
func (s *stream) Next(ctx context.Context) ([]capture.Change, error) {
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	d := s.decoder
	for size := 0; ; {
		s.socket.dawdle = d.inTransaction && d.seen > longTransaction
		kind, body, err := s.receive()
		if err != nil {
			return nil, err
		}
		// The server sends a transaction only once it has committed, so the rest is on its way.
		more := false
		switch {
		case kind == 'c' || kind == 'C':
			return nil, errors.New("the server has ended replication")
		case kind != 'd':
		case len(body) > 25 && body[0] == 'w':
			err = d.decode(ctx, lsnOf(body[1:]), body[25:])
			more = d.inTransaction
		case len(body) == 18 && body[0] == 'k':
			sent := lsnOf(body[1:])
			if err = d.keepalive(sent); err == nil && sent >= s.opened {
				s.compared.Store(true)
			}
		default:
			err = errMalformed
		}
		if err != nil {
			return nil, err
		}
		size += len(body)
		if n := len(d.changes); n >= batchChanges || n > 0 && (size >= batchBytes || !more && s.in.Buffered() == 0) {
			return d.takeChanges(), nil
		}
	}
}

// keepReporting runs on a timer of its own, since a reader that waits for Kafka would miss the server's requests.
func (s *stream) keepReporting() {
	tick := time.NewTicker(reportEvery)
	defer tick.Stop()
	var reported uint64
	var reportedAt time.Time
	for {
		closing := false
		select {
		case <-tick.C:
		case <-s.closing:
			closing = true
		}
		status, stored := []byte{'r'}, s.acknowledged.Load()
		if stored <= uint64(s.opened) && !s.compared.Load() {
			stored = 0
		}
		if stored == reported && time.Since(reportedAt) < repeatEvery && !closing {
			continue
		}
		reported, reportedAt = stored, time.Now()
		for range 3 { // written, flushed, applied
			status = binary.BigEndian.AppendUint64(status, stored)
		}
		status = binary.BigEndian.AppendUint64(status, uint64(time.Now().UnixMicro()-epoch*1e6))
		// The reply shows that the server lives, and how far its log has got.
		const replyNow = 1
		if err := s.send(&pgproto3.CopyData{Data: append(status, replyNow)}); err != nil || closing {
			s.conn.Close()
			return
		}
	}
}

// Acknowledge implements capture.Stream.
func (s *stream) Acknowledge(at capture.Position) { s.acknowledged.Store(uint64(lsnOf(at))) }

// Fence implements capture.Stream. The message's commit follows every earlier one in the log, and flushes them.
func (s *stream) Fence(ctx context.Context) (capture.Position, error) {
	var at position
	err := s.source.pool.QueryRow(ctx, "SELECT pg_logical_emit_message(true, 'braid', '')::text").Scan(&at.lsn)
	return at.appendTo(nil), err
}

// Reached implements capture.Stream.
func (s *stream) Reached(at, fence capture.Position) bool { return lsnOf(at) >= lsnOf(fence) }

// Retained implements capture.Stream. As it is called every few seconds, it also keeps the list of streamed transactions short.
func (s *stream) Retained(ctx context.Context) (int64, error) {
	bytes, err := retained(ctx, s.source)
	if err != nil {
		return 0, err
	}
	return bytes, s.source.forgetVisible(ctx)
}

// Close implements capture.Stream.
func (s *stream) Close() {
	close(s.closing)
	s.reporting.Wait()
}
