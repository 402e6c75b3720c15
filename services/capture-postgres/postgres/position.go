package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/capture"
)

// position is a capture.Position. Changes cannot be counted by their own LSNs,
// which go backwards between transactions and repeat within a COPY.
type position struct {
	// lsn is past every transaction that is wholly passed on.
	lsn pglogrepl.LSN
	// The first done messages about rows, of the transaction that commits at commit, are passed on too.
	commit pglogrepl.LSN
	done   uint64
	// timeline is that of the server which gave the position, or 0 before any has.
	timeline uint32
	// last is the newest transaction that the log has begun to give, or zero.
	last witness
	// published is a hash of the names of the publications that gave it.
	published uint32
}

// witness names a transaction. A server that was restored from a copy of its
// folder keeps its timeline, and shows its other history only by what it sends.
type witness struct {
	commit pglogrepl.LSN
	micros uint64
}

const positionSize = 48

func (p position) appendTo(dst []byte) []byte {
	for _, n := range [...]uint64{uint64(p.lsn), uint64(p.commit), p.done, uint64(p.last.commit), p.last.micros} {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, p.timeline), p.published)
}

func parsePosition(b capture.Position) (position, error) {
	if len(b) != positionSize {
		return position{}, errors.New("the stored position is not one of PostgreSQL's")
	}
	return position{
		lsn: lsnOf(b), commit: lsnOf(b[8:]), done: binary.BigEndian.Uint64(b[16:]),
		last:     witness{lsnOf(b[24:]), binary.BigEndian.Uint64(b[32:])},
		timeline: binary.BigEndian.Uint32(b[40:]), published: binary.BigEndian.Uint32(b[44:]),
	}, nil
}

func lsnOf(b []byte) pglogrepl.LSN { return pglogrepl.LSN(binary.BigEndian.Uint64(b)) }

// checkHistory returns the server's timeline, or capture.ErrRewound if its history does not hold the position.
func checkHistory(ctx context.Context, conn *pgconn.PgConn, at position) (uint32, error) {
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if err != nil {
		return 0, err
	}
	end, timeline := system.XLogPos, uint32(system.Timeline)
	if at.timeline != 0 && at.timeline != timeline {
		if end = 0; at.timeline < timeline {
			history, err := pglogrepl.TimelineHistory(ctx, conn, system.Timeline)
			if err != nil {
				return 0, err
			}
			end = endOfTimeline(string(history.Content), at.timeline)
		}
	}
	if reached := max(at.lsn, at.commit, at.last.commit); reached > end {
		return 0, fmt.Errorf("%w: capture had read to %s on timeline %d, and the server, now on timeline %d, has that log only to %s",
			capture.ErrRewound, reached, at.timeline, timeline, end)
	}
	return timeline, nil
}

// endOfTimeline returns where a history file leaves a timeline, or 0 if it never had it.
func endOfTimeline(history string, timeline uint32) pglogrepl.LSN {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == fmt.Sprint(timeline) {
			end, _ := pglogrepl.ParseLSN(fields[1])
			return end
		}
	}
	return 0
}
