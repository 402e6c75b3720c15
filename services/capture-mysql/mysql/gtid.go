package mysql

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

// series is a server's numbering of its transactions.
type series struct {
	server uuid.UUID
	tag    string
}

// gtid names a transaction on every server that has it. Numbers start at 1.
type gtid struct {
	series
	number int64
}

// gtidRun is the transactions from one gtid through the number last.
type gtidRun struct {
	gtid
	last int64
}

// gtidSet is runs in order, none of which touch. go-mysql's set reads and
// writes the server's forms, but is too slow to change and store at every commit.
type gtidSet []gtidRun

func (g gtid) compare(h gtid) int {
	return cmp.Or(bytes.Compare(g.server[:], h.server[:]), strings.Compare(g.tag, h.tag), cmp.Compare(g.number, h.number))
}

func (s series) String() string { return strings.TrimSuffix(s.server.String()+":"+s.tag, ":") }

func (g gtid) String() string { return g.series.String() + ":" + strconv.FormatInt(g.number, 10) }

func (g gtid) appendTo(dst []byte) []byte {
	dst = append(append(append(dst, g.server[:]...), byte(len(g.tag))), g.tag...)
	return binary.LittleEndian.AppendUint64(dst, uint64(g.number))
}

func readGTID(in *cursor) (g gtid) {
	copy(g.server[:], in.next(len(g.server)))
	g.tag = string(in.next(int(in.uint(1))))
	g.number = int64(in.uint(8))
	return g
}

func parseGTIDs(text string) (set gtidSet, err error) {
	parsed, err := gomysql.ParseMysqlGTIDSet(text)
	if err != nil {
		return nil, err
	}
	for server, tags := range *parsed.(*gomysql.MysqlGTIDSet) {
		for tag, intervals := range tags {
			for _, i := range intervals {
				set = append(set, gtidRun{gtid{series{server, tag.String()}, i.Start}, i.Stop - 1})
			}
		}
	}
	slices.SortFunc(set, func(a, b gtidRun) int { return a.compare(b.gtid) })
	return set, nil
}

func (s gtidSet) library() *gomysql.MysqlGTIDSet {
	set := gomysql.NewMysqlGTIDSet()
	for _, r := range s {
		if set[r.server] == nil {
			set[r.server] = map[gomysql.Tag]gomysql.IntervalSlice{}
		}
		tag := gomysql.NewTag(r.tag)
		set[r.server][tag] = append(set[r.server][tag], gomysql.Interval{Start: r.number, Stop: r.last + 1})
	}
	return &set
}

func (s gtidSet) String() string { return s.library().String() }

// find returns the place of the run that has g, or of the one after it.
func (s gtidSet) find(g gtid) (i int, has bool) {
	i, _ = slices.BinarySearchFunc(s, g, func(r gtidRun, g gtid) int { return gtid{r.series, r.last}.compare(g) })
	return i, i < len(s) && s[i].series == g.series && s[i].number <= g.number
}

func (s gtidSet) has(g gtid) bool {
	_, has := s.find(g)
	return has
}

// with adds a transaction, in place.
func (s gtidSet) with(g gtid) gtidSet {
	i, has := s.find(g)
	if has {
		return s
	}
	follows := i > 0 && s[i-1].series == g.series && s[i-1].last+1 == g.number
	precedes := i < len(s) && s[i].series == g.series && s[i].number-1 == g.number
	switch {
	case follows && precedes:
		s[i-1].last = s[i].last
		return slices.Delete(s, i, i+1)
	case follows:
		s[i-1].last++
	case precedes:
		s[i].number--
	default:
		return slices.Insert(s, i, gtidRun{g, g.number})
	}
	return s
}

// minus returns the transactions that other lacks.
func (s gtidSet) minus(other gtidSet) (rest gtidSet) {
	for _, r := range s {
		for i, _ := other.find(r.gtid); i < len(other) && other[i].series == r.series && other[i].number <= r.last; i++ {
			if other[i].number > r.number {
				rest = append(rest, gtidRun{r.gtid, other[i].number - 1})
			}
			r.number = other[i].last + 1
		}
		if r.number <= r.last {
			rest = append(rest, r)
		}
	}
	return rest
}

// mentions reports whether the set has any transaction of a server.
func (s gtidSet) mentions(server uuid.UUID) bool {
	return slices.ContainsFunc(s, func(r gtidRun) bool { return r.server == server })
}
