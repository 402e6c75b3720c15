package mssql

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

// lsn is a log sequence number. NULL is all zeros.
type lsn [10]byte

// Scan implements sql.Scanner.
func (l *lsn) Scan(v any) error {
	b, _ := v.([]byte)
	if *l = (lsn{}); v != nil && len(b) != len(l) {
		return fmt.Errorf("an LSN has 10 bytes, not %d", len(b))
	}
	copy(l[:], b)
	return nil
}

func (l lsn) less(m lsn) bool { return bytes.Compare(l[:], m[:]) < 0 }

func (l lsn) String() string { return fmt.Sprintf("%x:%x:%x", l[:4], l[4:8], l[8:]) }

// position is a place in the order of a change table's clustered index: commit
// LSN, command id, sequence value and operation. No fewer will do, since the
// sequence value repeats and goes backwards in a deferred update. Its bytes sort in that order.
type position [25]byte

// The values of __$operation, and those of positions around a transaction.
const (
	opStart  = 0
	opDelete = 1
	opInsert = 2
	opBefore = 3
	opAfter  = 4
	opEnd    = 0xFF
)

func positionOf(commit lsn, command int32, seqval lsn, operation byte) (p position) {
	copy(p[:10], commit[:])
	binary.BigEndian.PutUint32(p[10:], uint32(command)^1<<31)
	copy(p[14:], seqval[:])
	p[24] = operation
	return p
}

// startOf is the position before every change that commits at l.
func startOf(l lsn) position { return positionOf(l, math.MinInt32, lsn{}, opStart) }

// endOf is the position after every change that commits at l.
func endOf(l lsn) position { return positionOf(l, math.MaxInt32, lsn{}, opEnd) }

func (p position) commit() lsn     { return lsn(p[:10]) }
func (p position) command() int32  { return int32(binary.BigEndian.Uint32(p[10:]) ^ 1<<31) }
func (p position) seqval() lsn     { return lsn(p[14:24]) }
func (p position) operation() byte { return p[24] }

func (p position) less(q position) bool { return bytes.Compare(p[:], q[:]) < 0 }

func later(p, q position) position {
	if p.less(q) {
		return q
	}
	return p
}

// needs is the lowest commit LSN that a reader at p has yet to finish.
func (p position) needs() lsn {
	l := p.commit()
	for i := len(l) - 1; i >= 0 && p.operation() == opEnd; i-- {
		if l[i]++; l[i] != 0 {
			break
		}
	}
	return l
}

// pending reports whether the capture job has yet to give an instance its start.
func (in instance) pending() bool { return in.start == lsn{} }

// covers reports whether an instance has every change after p.
func (in instance) covers(p position) bool { return !in.pending() && !p.needs().less(in.start) }
