package files

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// A Parquet file cannot be added to, so its draft holds rows in the row
// package's encoding, each after four bytes that give its length.

const (
	// exactColumn is a JSON object with the text of each value that its column does not hold whole. Only files with such a value have it.
	exactColumn = "_braid_exact"
	// hasExact is set in the length of a row that has a value for exactColumn after the others.
	hasExact   = 1 << 31
	headerSize = 4

	// A row group ends once its rows take this much of the draft, or are this many.
	groupBytes = 16 << 20
	groupRows  = 500_000
	// chunkBytes is how much of a draft is handed to the columns at once.
	chunkBytes = 32 << 10
)

// converting bounds the row groups in memory, however many partitions roll together.
var converting = make(chan struct{}, 2)

// bytesOf is for bytes that are only read.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func compileParquet(columns []row.Column) sink.Encode {
	fields := compileGroup(columns, 0).members
	return func(dst, _ []byte, r row.Row) ([]byte, *problem.Error) {
		start := len(dst)
		dst = append(dst, make([]byte, headerSize)...)
		var exact []byte
		for i, v := range r {
			if fits := fields[i].fit(v); fits != whole {
				exact = row.AppendJSONString(append(row.AppendJSONString(append(exact, ','), columns[i].Name), ':'), v.String())
				if fits == notAtAll {
					v = row.Value{}
				}
			}
			dst = row.Append(dst, v)
		}
		var flag uint32
		if exact != nil {
			exact[0], flag = '{', hasExact
			dst = row.Append(dst, row.NewString(row.JSON, string(append(exact, '}'))))
		}
		binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-headerSize)|flag)
		return dst, nil
	}
}

// eachRow calls f with the size and flag of each row of a draft. f must take that many bytes from the reader.
func eachRow(draft *io.SectionReader, f func(r *bufio.Reader, size int, exact bool) error) error {
	r := bufio.NewReaderSize(io.NewSectionReader(draft, 0, draft.Size()), bufferSize)
	header := make([]byte, headerSize)
	for left := draft.Size(); left > 0; {
		if _, err := io.ReadFull(r, header); err != nil {
			return err
		}
		n := binary.LittleEndian.Uint32(header)
		size := int(n &^ hasExact)
		if left -= int64(headerSize + size); left < 0 {
			return errors.New("a draft is damaged")
		}
		if err := f(r, size, n&hasExact != 0); err != nil {
			return err
		}
	}
	return nil
}

func withExact(columns []row.Column) []row.Column {
	return append(slices.Clip(columns), row.Column{Name: exactColumn, Type: row.Of(row.JSON)})
}

func writeParquet(dst io.Writer, draft *io.SectionReader, columns []row.Column) error {
	converting <- struct{}{}
	defer func() { <-converting }()
	needsExact := false
	if err := eachRow(draft, func(r *bufio.Reader, size int, exact bool) error {
		needsExact = needsExact || exact
		_, err := r.Discard(size)
		return err
	}); err != nil {
		return err
	}
	if needsExact {
		columns = withExact(columns)
	}
	root := compileGroup(columns, 0)
	s := &shredder{
		writer: parquet.NewGenericWriter[any](dst, parquet.NewSchema("braid", root.node), parquet.Compression(&parquet.Snappy),
			parquet.PageBufferSize(128<<10), parquet.DataPageStatistics(false)),
		leaves: make([][]parquet.Value, root.end),
	}
	var chunk []byte
	rows, bytes := 0, 0
	if err := eachRow(draft, func(r *bufio.Reader, size int, _ bool) error {
		start := len(chunk)
		chunk = slices.Grow(chunk, size)[:start+size]
		if _, err := io.ReadFull(r, chunk[start:]); err != nil {
			return err
		}
		s.shredRow(root, chunk[start:])
		if rows++; len(chunk) < chunkBytes {
			return nil
		}
		bytes, chunk = bytes+len(chunk), chunk[:0]
		if err := s.flush(); err != nil || bytes < groupBytes && rows < groupRows {
			return err
		}
		rows, bytes = 0, 0
		return s.writer.Flush()
	}); err != nil {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	return s.writer.Close()
}

// shredder takes rows apart into the values of a file's leaf columns.
type shredder struct {
	writer *parquet.GenericWriter[any]
	leaves [][]parquet.Value
	values row.Row
}

// shredRow takes a draft's row, less its length. The leaves share its memory.
func (s *shredder) shredRow(root *field, encoded []byte) {
	s.values = append(row.Decode(s.values[:0], encoded), row.Value{}) // NULL for an exactColumn that the row lacks
	for i, f := range root.members {
		s.shred(f, s.values[i], levels{})
	}
}

// levels are Parquet's repetition and definition levels, and the number of lists above a value.
type levels struct{ repetition, definition, lists int }

func (s *shredder) shred(f *field, v row.Value, at levels) {
	if !v.IsNull() {
		at.definition++
	}
	switch {
	case v.IsNull(), f.element != nil && v.Len() == 0:
		for i := f.first; i < f.end; i++ {
			s.leaves[i] = append(s.leaves[i], parquet.Value{}.Level(at.repetition, at.definition, i))
		}
	case f.value != nil:
		value, _ := f.value(v)
		s.leaves[f.first] = append(s.leaves[f.first], value.Level(at.repetition, at.definition, f.first))
	case f.element != nil:
		at.definition, at.lists = at.definition+1, at.lists+1
		for _, item := range v.Items() {
			s.shred(f.element, item, at)
			at.repetition = at.lists
		}
	default:
		for i, item := range v.Items() {
			s.shred(f.members[i], item, at)
		}
	}
}

func (s *shredder) flush() error {
	for i, column := range s.writer.ColumnWriters() {
		if len(s.leaves[i]) == 0 {
			continue
		}
		if _, err := column.WriteRowValues(s.leaves[i]); err != nil {
			return err
		}
		s.leaves[i] = s.leaves[i][:0]
	}
	return nil
}
