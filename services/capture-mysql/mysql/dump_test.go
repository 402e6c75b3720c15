package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"braid/pkg/capture"
)

func eventBytes(kind replication.EventType, body string, extra int) []byte {
	header := make([]byte, headerSize)
	header[4] = byte(kind)
	binary.LittleEndian.PutUint32(header[9:], uint32(headerSize+len(body)+extra))
	return append(header, body...)
}

// packet returns an event as the server sends it.
func packet(kind replication.EventType, body string) []byte {
	e := eventBytes(kind, body, checksumSize)
	e = binary.LittleEndian.AppendUint32(e, crc32.ChecksumIEEE(e))
	return append(binary.LittleEndian.AppendUint32(nil, uint32(1+len(e))), append([]byte{0}, e...)...)
}

func gtidBody(number byte) string {
	return "\x00" + string(make([]byte, 16)) + string([]byte{number, 0, 0, 0, 0, 0, 0, 0, 2}) + string(make([]byte, 28))
}

func queryBody(sql string) string {
	return string(make([]byte, 8)) + "\x04\x00\x00\x00\x00shop\x00" + sql
}

// The table shop.items (id int, n varchar(9)), and the insert of the rows (1, 'a') and (2, NULL).
const (
	itemsMap  = "\x07\x00\x00\x00\x00\x00\x01\x00\x04shop\x00\x05items\x00\x02\x03\x0f\x02\x24\x00\x02\x01\x01\x00\x02\x03\xfc\xff\x00\x04\x05\x02id\x01n"
	itemsRows = "\x07\x00\x00\x00\x00\x00\x01\x00\x02\x00\x02\xff\x00\x01\x00\x00\x00\x01a\x02\x02\x00\x00\x00"
)

// compressedInsert is a transaction of that insert.
func compressedInsert(number byte) []byte {
	events := slices.Concat(
		eventBytes(replication.QUERY_EVENT, queryBody("BEGIN"), 0), eventBytes(replication.TABLE_MAP_EVENT, itemsMap, 0),
		eventBytes(replication.WRITE_ROWS_EVENTv2, itemsRows, 0), eventBytes(replication.XID_EVENT, "", 0))
	return append(packet(replication.GTID_EVENT, gtidBody(number)), packet(replication.TRANSACTION_PAYLOAD_EVENT, "\x02\x01\x00\x00"+string(zstd.EncodeTo(nil, events)))...)
}

// decodeAll reads a log whose events have checksums, up to its first error.
func decodeAll(at position, packets ...[]byte) ([]capture.Change, error) {
	sent := bytes.NewReader(slices.Concat(packet(replication.FORMAT_DESCRIPTION_EVENT, "\x01"), slices.Concat(packets...)))
	log, d := newDump(sent, io.NopCloser(nil)), newDecoder(testCatalog(), at, func(int) {})
	for {
		e, err := log.next()
		if err == nil {
			err = d.decode(context.Background(), &e, log.end)
		}
		if err != nil {
			return d.takeChanges(), err
		}
	}
}

func TestDamagedEventIsRefused(t *testing.T) {
	changes, err := decodeAll(position{}, compressedInsert(1))
	require.ErrorIs(t, err, errEnded)
	require.Equal(t, []string{"(1,a)", "(2,NULL)"}, []string{changes[0].After.String(), changes[1].After.String()})

	damaged := compressedInsert(1)
	damaged[30]++
	_, err = decodeAll(position{}, damaged)
	require.ErrorContains(t, err, "fails its checksum")
}

func TestPositionInsideATransactionThatIsNoLongerNext(t *testing.T) {
	changes, _ := decodeAll(position{}, compressedInsert(2))
	at, err := parsePosition(changes[0].Position)
	require.NoError(t, err)
	_, err = decodeAll(at, compressedInsert(1), compressedInsert(2))
	require.ErrorIs(t, err, capture.ErrLost)
	at.rows = 3
	_, err = decodeAll(at, compressedInsert(2))
	require.ErrorIs(t, err, capture.ErrLost)
}

func TestIncidentCopiesAgainBeforeItIsPassed(t *testing.T) {
	changes, _ := decodeAll(position{}, packet(replication.GTID_EVENT, gtidBody(1)), packet(replication.INCIDENT_EVENT, ""))
	require.Len(t, changes, 3)
	require.Equal(t, capture.Lost, changes[1].Kind)
	for i, c := range changes {
		at, err := parsePosition(c.Position)
		require.NoError(t, err)
		require.Equal(t, i == 2, at.done.has(gtid{number: 1}))
	}
}
