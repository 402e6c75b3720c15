package telemetry

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// The id of a change's trace tells when the change was committed, so that the
// time reaches a sink through every stage, in the one header that they pass on.
// It has two bytes of checksum, six of milliseconds since 1970, and the eight
// random ones that samplers look at.

// farthest is how far from now a commit may be. With the checksum, it tells these ids from those of other systems.
const farthest = 365 * 24 * time.Hour

// committedKey holds a commit's time in the context that starts a trace.
type committedKey struct{}

// ids is the tracer's source of ids.
type ids struct{}

func (g ids) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	if committed, known := ctx.Value(committedKey{}).(time.Time); known {
		binary.BigEndian.PutUint64(id[:], uint64(committed.UnixMilli()))
		binary.BigEndian.PutUint16(id[:], checksum(id))
	} else {
		binary.BigEndian.PutUint64(id[:], rand.Uint64())
	}
	return id, g.NewSpanID(ctx, id)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], max(rand.Uint64(), 1))
	return id
}

func checksum(id trace.TraceID) uint16 { return uint16(crc32.ChecksumIEEE(id[2:])) }

// SinceCommit returns how long ago the change with this traceparent was
// committed, if capture began its trace. A database whose clock is ahead gives zero.
func SinceCommit(traceparent string) (age time.Duration, known bool) {
	const start, end = len("00-"), len("00-") + 2*len(trace.TraceID{})
	var id trace.TraceID
	if len(traceparent) < end {
		return 0, false
	}
	if _, err := hex.Decode(id[:], []byte(traceparent[start:end])); err != nil || binary.BigEndian.Uint16(id[:]) != checksum(id) {
		return 0, false
	}
	age = time.Since(time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) & (1<<48 - 1))))
	return max(age, 0), age.Abs() < farthest
}
