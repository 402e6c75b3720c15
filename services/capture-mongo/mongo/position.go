package mongo

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/bus"
	"braid/pkg/capture"
	"braid/pkg/mongodb"
	"braid/pkg/row"
)

// moment is a cluster time: seconds since 1970, and below them a count. All of a transaction's events have one.
type moment uint64

func (m moment) timestamp() bson.Timestamp { return bson.Timestamp{T: uint32(m >> 32), I: uint32(m)} }

func (m moment) String() string { return time.Unix(int64(m>>32), 0).UTC().Format(time.RFC3339) }

// A resume token's text sorts as the stream does, and starts with this tag and its moment's 16 digits.
const (
	tokenTag  = "82"
	tokenHead = len(tokenTag) + 16
)

var errToken = errors.New("a resume token does not start with a cluster time")

func momentOf(token string) (moment, error) {
	if len(token) < tokenHead || !strings.HasPrefix(token, tokenTag) {
		return 0, errToken
	}
	n, err := strconv.ParseUint(token[len(tokenTag):tokenHead], 16, 64)
	return moment(n), err
}

// position is a capture.Position. The stream is opened at its moment, and leaves out the events up to
// its token. The server would refuse the token itself once its collection is no longer captured.
type position struct {
	token string
	at    moment
	// drained says that no event of the moment is still to come.
	drained bool
	// entry is an entry of the oplog, and event the last that changed one of the watched collections,
	// or 0. A server that was restored from a copy of its files shows that only by lacking them.
	entry, event moment
	// watched is a hash of those collections' names.
	watched uint32
}

const positionHead = 21

// pastAll returns the position after every event of an entry.
func pastAll(entry moment) position {
	return position{token: fmt.Sprintf("%s%016X~", tokenTag, uint64(entry)), at: entry, drained: true, entry: entry}
}

func (p position) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(p.entry)), uint64(p.event))
	dst = append(binary.BigEndian.AppendUint32(dst, p.watched), 0)
	if p.drained {
		dst[len(dst)-1] = 1
	}
	return append(dst, p.token...)
}

func parsePosition(b capture.Position) (p position, err error) {
	if len(b) < positionHead {
		return p, errors.New("the stored position is not one of MongoDB's")
	}
	p = position{
		entry: moment(binary.BigEndian.Uint64(b)), event: moment(binary.BigEndian.Uint64(b[8:])),
		watched: binary.BigEndian.Uint32(b[16:]), drained: b[20] != 0, token: row.Borrow(b[positionHead:]),
	}
	p.at, err = momentOf(p.token)
	return p, err
}

func (s *source) watchedHash() (hash uint32) {
	for _, c := range s.collections {
		hash = crc32.Update(hash, crc32.IEEETable, []byte(c.name.String()+"\x00"))
	}
	return hash
}

// newestEntry returns the entry that was the oplog's last at the call, once no failover can undo it.
func (s *source) newestEntry(ctx context.Context) (moment, error) {
	const longestPause = 50 * time.Millisecond
	var newest optime
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		h, err := s.hello(ctx)
		if err != nil {
			return 0, err
		}
		if p := h.check(); p != nil {
			return 0, p
		}
		if newest.At.IsZero() || newest.Term != h.LastWrite.Newest.Term {
			newest = h.LastWrite.Newest
		}
		if committed := h.LastWrite.Committed; committed.Term == newest.Term && committed.moment() >= newest.moment() {
			return newest.moment(), nil
		}
		if err := bus.Sleep(ctx, pause); err != nil {
			return 0, err
		}
	}
}

// Begin implements capture.Source.
func (s *source) Begin(ctx context.Context) (capture.Position, error) {
	entry, err := s.newestEntry(ctx)
	if err != nil {
		return nil, err
	}
	s.streamed.Store(uint64(entry))
	return pastAll(entry).appendTo(nil), nil
}

// checkHistory returns capture.ErrRewound if the oplog lacks something that it had when the position was taken.
func (s *source) checkHistory(ctx context.Context, p position) error {
	newest, err := s.newestEntry(ctx)
	if err != nil {
		return err
	}
	if reached := max(p.entry, p.event); newest < reached {
		return fmt.Errorf("%w: capture had read the oplog up to %s, and it now ends at %s", capture.ErrRewound, reached, newest)
	}
	witness := max(p.entry, p.event)
	lacks, err := s.lacksEntry(ctx, witness)
	if mongodb.HasCode(err, mongodb.CodeUnauthorized) {
		witness = p.event
		lacks, err = s.lacksEvent(ctx, witness)
	}
	if lacks {
		return fmt.Errorf("%w: its oplog no longer has the entry of %s that capture had read", capture.ErrRewound, witness)
	}
	return s.explain(err, "look for the position", s.onlyDatabase())
}

// lacksEntry reports whether the oplog reaches back to before a moment, and has no entry then. It needs the right to read that.
func (s *source) lacksEntry(ctx context.Context, at moment) (lacks bool, err error) {
	err = s.scan(ctx, "local", bson.D{
		{Key: "find", Value: "oplog.rs"}, {Key: "filter", Value: bson.M{"ts": bson.M{"$lte": at.timestamp()}}},
		{Key: "sort", Value: bson.M{"$natural": -1}}, {Key: "projection", Value: bson.M{"ts": 1}}, {Key: "limit", Value: 1},
	}, func(entry mongodb.Value) bool {
		lacks = moment(entry.Get("ts").Int()) != at
		return false
	})
	return lacks, err
}

// lacksEvent is lacksEntry for a user who can read only the change stream.
func (s *source) lacksEvent(ctx context.Context, at moment) (bool, error) {
	if at == 0 {
		return false, nil
	}
	changes, err := s.watch(ctx, startAt(at), at, true)
	if err == nil {
		defer changes.close()
		err = changes.more(ctx, 1, time.Millisecond)
	}
	if mongodb.HasCode(err, codeHistoryLost) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	first, _ := momentOf(changes.batch.Get("0", "_id", "_data").Str()) // 0 if there is no event
	return first != at, nil
}
