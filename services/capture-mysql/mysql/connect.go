package mysql

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"braid/pkg/capture"
)

// An idle server sends a heartbeat this often. One that is silent for longestSilence is taken as gone.
const (
	heartbeat      = time.Second
	longestSilence = 30 * time.Second
)

// dumpAfter opens the log at the first transaction that is not in a set. It evicts any reader that has the same identity.
func (s *source) dumpAfter(ctx context.Context, set gtidSet, identity uuid.UUID) (*dump, error) {
	encoded := set.library().Encode()
	command := append([]byte{gomysql.COM_BINLOG_DUMP_GTID, 0, 0}, readerID(identity)...)
	command = binary.LittleEndian.AppendUint64(append(command, 0, 0, 0, 0), firstEvent) // after a file name of no bytes
	command = append(binary.LittleEndian.AppendUint32(command, uint32(len(encoded))), encoded...)
	return s.dump(ctx, identity, command)
}

// dumpFrom opens the log at a place, beside the stream. With no file it starts at the oldest.
func (s *source) dumpFrom(ctx context.Context, from place) (*dump, error) {
	identity := uuid.New()
	command := append(binary.LittleEndian.AppendUint32([]byte{gomysql.COM_BINLOG_DUMP}, uint32(from.offset)), 0, 0)
	return s.dump(ctx, identity, append(append(command, readerID(identity)...), from.file...))
}

// readerID is a server id other than 0. The server tells readers apart by their UUIDs, so it may be a replica's too.
func readerID(identity uuid.UUID) []byte { return []byte{identity[0], identity[1], identity[2], 0x7b} }

func (s *source) dump(ctx context.Context, identity uuid.UUID, command []byte) (*dump, error) {
	ctx, cancel := context.WithTimeout(ctx, longestSilence)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.login.Addr)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	dialed := func(context.Context, string, string) (net.Conn, error) { return raw, nil }
	conn, err := client.ConnectWithDialer(ctx, "tcp", s.login.Addr, s.login.User, s.login.Passwd, "", dialed, func(c *client.Conn) error {
		c.SetTLSConfig(s.login.TLS)
		c.SetAttributes(map[string]string{"program_name": "braid"})
		return nil
	})
	if err == nil {
		// Naming any checksum says that the reader knows of them. The server waits whenever Kafka does.
		_, err = conn.Execute(fmt.Sprintf(`SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', @replica_uuid = '%s', @slave_uuid = '%[1]s',
			@source_heartbeat_period = %d, @master_heartbeat_period = %[2]d, SESSION net_write_timeout = 3600`, identity, heartbeat))
	}
	if err == nil {
		conn.ResetSequence()
		err = conn.WritePacket(append(make([]byte, 4), command...))
	}
	if err != nil {
		raw.Close()
		return nil, fmt.Errorf("connect for the binary log: %w", err)
	}
	return newDump(capture.PatientReader{Conn: conn.Conn.Conn, Patience: longestSilence}, raw), nil
}
