package mysql

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"
	"github.com/klauspost/compress/zstd"
)

const (
	headerSize   = 19
	checksumSize = 4
	// firstEvent is the offset of a file's first event.
	firstEvent = 4
	// An event of up to reusedBytes is read into memory that the next one uses again.
	reusedBytes = 256 << 10
	// largestEvent is a little over the server's own limit.
	largestEvent = 1<<30 + 1<<20
)

// event is an entry of the log, without its header and checksum.
type event struct {
	kind     replication.EventType
	serverID uint32
	// at is where it starts, or where the compressed transaction that holds it does.
	at place
	// body is good until the next event is read, or for ever if it is owned.
	body  []byte
	owned bool
}

func (e *event) isGTID() bool {
	return e.kind == replication.GTID_EVENT || e.kind == replication.GTID_TAGGED_LOG_EVENT
}

// dump reads a server's log. It takes the connection over from go-mysql, whose own
// reader allocates for every value and holds a compressed transaction whole.
type dump struct {
	conn    io.Closer
	packets packets
	// end is the place after the last event that was read.
	end         place
	checksummed bool
	header      [1 + headerSize]byte
	buffer      []byte
	// compressed is the event of the transaction that is being unpacked, if its kind is set.
	compressed event
	unpacker   *zstd.Decoder
	// unread is the rest of that event.
	unread io.LimitedReader
}

func newDump(r io.Reader, conn io.Closer) *dump {
	return &dump{conn: conn, packets: packets{in: bufio.NewReaderSize(r, 128<<10)}}
}

// close may be called beside next, which it ends.
func (d *dump) close() { d.conn.Close() }

// packets joins the contents of the protocol's packets, of which a large event takes several.
type packets struct {
	in *bufio.Reader
	// left is what remains of the current one.
	left   int
	header [4]byte
	// checksum covers what has been read since it was reset.
	checksum uint32
}

func (p *packets) Read(b []byte) (int, error) {
	for p.left == 0 {
		if _, err := io.ReadFull(p.in, p.header[:]); err != nil {
			return 0, closed(err)
		}
		p.left = int(littleEndian(p.header[:3]))
	}
	n, err := p.in.Read(b[:min(len(b), p.left)])
	p.left, p.checksum = p.left-n, crc32.Update(p.checksum, crc32.IEEETable, b[:n])
	return n, closed(err)
}

var errEnded = errors.New("the server has stopped sending its binary log")

// closed keeps the end of a connection from passing for the end of a compressed transaction.
func closed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errEnded
	}
	return err
}

// atHand reports whether more has arrived.
func (d *dump) atHand() bool { return d.packets.in.Buffered() > 0 }

// next returns the next event. Those of a compressed transaction come in its place, and then one of no kind.
func (d *dump) next() (event, error) {
	if d.compressed.kind != 0 {
		return d.nextUnpacked()
	}
	before := d.end
	e, size, err := d.readHeader()
	if err != nil {
		return e, err
	}
	if e.kind == replication.TRANSACTION_PAYLOAD_EVENT {
		if err := d.unpack(e, size); err != nil {
			return e, err
		}
		return d.nextUnpacked()
	}
	if err := d.readBody(&e, &d.packets, size); err != nil {
		return e, err
	}
	if e.kind == replication.FORMAT_DESCRIPTION_EVENT {
		// It ends in the file's kind of checksum, and room for one.
		d.checksummed = size > checksumSize && e.body[size-checksumSize-1] == 1
		return e, nil
	}
	switch in := (cursor{rest: e.body}); {
	case e.kind == replication.ROTATE_EVENT:
		offset := in.uint(8)
		d.end = place{string(in.rest), offset}
	case e.kind == replication.HEARTBEAT_EVENT && string(e.body) != before.file: // it tells of a file that has been left
		d.end = before
	}
	return e, d.verify(e)
}

// readTo passes each the events up to a place between transactions, which the log must have reached.
func (d *dump) readTo(ctx context.Context, until place, each func(*event) error) error {
	defer context.AfterFunc(ctx, d.close)()
	for d.end.file == "" || !d.end.reached(until) || d.compressed.kind != 0 {
		e, err := d.next()
		if err == nil {
			err = each(&e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readHeader also moves end past the event.
func (d *dump) readHeader() (e event, size int, err error) {
	if _, err := io.ReadFull(&d.packets, d.header[:1]); err != nil {
		return e, 0, err
	}
	if d.header[0] != gomysql.OK_HEADER {
		return e, 0, d.refusal()
	}
	d.packets.checksum = 0
	if _, err := io.ReadFull(&d.packets, d.header[1:]); err != nil {
		return e, 0, err
	}
	e, size, end := parseHeader(d.header[1:])
	// The header has only the low half of an offset. Events that are not in the file have none.
	if end != 0 {
		d.end.offset += uint64(end - uint32(d.end.offset))
	}
	e.at = place{d.end.file, d.end.offset - uint64(headerSize+size)}
	if d.checksummed && e.kind != replication.FORMAT_DESCRIPTION_EVENT {
		size -= checksumSize
	}
	return e, size, nil
}

func parseHeader(h []byte) (e event, size int, end uint32) {
	e = event{kind: replication.EventType(h[4]), serverID: binary.LittleEndian.Uint32(h[5:])}
	return e, int(binary.LittleEndian.Uint32(h[9:])) - headerSize, binary.LittleEndian.Uint32(h[13:])
}

// refusal reads the packet that the server sent in place of an event.
func (d *dump) refusal() error {
	in := cursor{rest: make([]byte, d.packets.left)}
	if _, err := io.ReadFull(&d.packets, in.rest); err != nil || d.header[0] != gomysql.ERR_HEADER {
		return errEnded
	}
	number := uint16(in.uint(2))
	in.next(len("#HY000"))
	return &driver.MySQLError{Number: number, Message: string(in.rest)}
}

func (d *dump) readBody(e *event, from io.Reader, size int) error {
	switch {
	case size < 0 || size > largestEvent:
		return errMalformed
	case size > reusedBytes:
		e.body, e.owned = make([]byte, size), true
	case size > len(d.buffer):
		d.buffer = make([]byte, 2*size)
		fallthrough
	default:
		e.body = d.buffer[:size]
	}
	_, err := io.ReadFull(from, e.body)
	return err
}

// verify reads the checksum that follows an event.
func (d *dump) verify(e event) error {
	if !d.checksummed {
		return nil
	}
	want, stored := d.packets.checksum, d.header[:checksumSize]
	if _, err := io.ReadFull(&d.packets, stored); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(stored) != want {
		return fmt.Errorf("the event at byte %d of %s fails its checksum", e.at.offset, e.at.file)
	}
	return nil
}

// unpack starts on a compressed transaction, which is read from the connection only as its events are wanted.
func (d *dump) unpack(e event, size int) (err error) {
	const longestPreamble, kindField, zstdKind = 64, 2, 0
	if err := d.readBody(&e, &d.packets, min(size, longestPreamble)); err != nil {
		return err
	}
	in := cursor{rest: e.body}
	for field := in.packed(); field != 0; field = in.packed() {
		if value := (cursor{rest: in.sized()}); field == kindField && value.packed() != zstdKind {
			return errors.New("a transaction in the binary log is compressed by something other than zstd")
		}
	}
	if in.failed {
		return errMalformed
	}
	if d.unpacker == nil {
		if d.unpacker, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	d.compressed, d.unread = e, io.LimitedReader{R: &d.packets, N: int64(size - len(e.body))}
	return d.unpacker.Reset(io.MultiReader(bytes.NewReader(bytes.Clone(in.rest)), &d.unread))
}

func (d *dump) nextUnpacked() (e event, err error) {
	if _, err := io.ReadFull(d.unpacker, d.header[1:]); errors.Is(err, io.EOF) && d.unread.N == 0 {
		d.compressed.kind = 0
		return e, d.verify(d.compressed)
	} else if err != nil {
		return e, fmt.Errorf("unpack a compressed transaction: %w", err)
	}
	e, size, _ := parseHeader(d.header[1:])
	e.at = d.compressed.at
	err = d.readBody(&e, d.unpacker, size)
	return e, err
}
