package files

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

var _ sink.Archive = (*target)(nil)

// nameEnd has a finished file's series, its number there, and its format.
var nameEnd = regexp.MustCompile(`-p\d+-(\w+)-(\d+)\.(\w+)$`)

// ReadBack reads the files of the partitions' series, wherever in the folder they are.
func (t *target) ReadBack(ctx context.Context, each func(row []byte) error) (gone string, err error) {
	_, partitions, err := t.read()
	if err != nil {
		return "", t.explain(err)
	}
	// unseen has, for each series, the numbers of the finished files that have yet to be met.
	unseen := map[string]map[int64]bool{}
	for _, p := range partitions {
		unseen[p.Series] = map[int64]bool{}
		for n := range p.Finished {
			unseen[p.Series][n+1] = true
		}
	}
	err = fs.WalkDir(t.root.FS(), t.Path, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() && strings.HasPrefix(e.Name(), ".") {
			return fs.SkipDir
		}
		if m := nameEnd.FindStringSubmatch(name); err == nil && m != nil && e.Type().IsRegular() && unseen[m[1]] != nil && formats[m[3]].read != nil {
			if err = t.readFile(name, formats[m[3]], each); err == nil {
				n, _ := strconv.ParseInt(m[2], 10, 64) // one that is too long is no file's
				delete(unseen[m[1]], n)
			}
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return ctx.Err()
		}
		return err
	})
	absent := 0
	for _, numbers := range unseen {
		absent += len(numbers)
	}
	if absent > 0 {
		gone = fmt.Sprintf("%d of its files have been moved or deleted", absent)
	}
	return gone, err
}

func (t *target) readFile(name string, f format, each func([]byte) error) error {
	file, err := t.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var stopped error
	if err = f.read(file, func(row []byte) bool { stopped = each(row); return stopped == nil }); err != nil {
		return problem.New("files.damaged", "file %s cannot be read: %v", name, err).WithFix("restore it, or move it out of the folder")
	}
	return stopped
}

func (t *target) NewRespeller() func(dst, row []byte) []byte {
	return formats[t.Format].respeller(t.columns)
}

func readLines(file *os.File, each func([]byte) bool) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, bufferSize), math.MaxInt32)
	for lines.Scan() && each(lines.Bytes()) {
		continue
	}
	return lines.Err()
}

func respellLines([]row.Column) func(dst, row []byte) []byte {
	return func(dst, line []byte) []byte { return append(dst, line[:len(line)-1]...) }
}

// appendLeaves spells a Parquet row. It leaves out the columns that are NULL, as a file may lack exactColumn.
func appendLeaves(dst []byte, values []parquet.Value) []byte {
	for _, v := range values {
		if v.DefinitionLevel() == 0 {
			continue
		}
		dst = append(binary.AppendUvarint(dst, uint64(v.Column())), byte(v.RepetitionLevel()), byte(v.DefinitionLevel()))
		start := len(dst)
		dst = v.AppendBytes(dst)
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(dst)-start))
	}
	return dst
}

func readParquet(file *os.File, each func([]byte) bool) (err error) {
	// The library trusts what a file says of itself.
	defer func() {
		if recover() != nil {
			err = errors.New("it is not sound Parquet")
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	opened, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	for _, group := range opened.RowGroups() {
		if more, err := readGroup(group, each); !more {
			return err
		}
	}
	return nil
}

func readGroup(group parquet.RowGroup, each func([]byte) bool) (more bool, err error) {
	rows := group.Rows()
	defer rows.Close()
	var spelt []byte
	for some := make([]parquet.Row, 64); err == nil; {
		var n int
		n, err = rows.ReadRows(some)
		for _, r := range some[:n] {
			if spelt = appendLeaves(spelt[:0], r); !each(spelt) {
				return false, nil
			}
		}
	}
	return errors.Is(err, io.EOF), err
}

func respellParquet(columns []row.Column) func(dst, row []byte) []byte {
	root := compileGroup(withExact(columns), 0)
	s := &shredder{leaves: make([][]parquet.Value, root.end)}
	return func(dst, drafted []byte) []byte {
		s.shredRow(root, drafted[headerSize:])
		for i, values := range s.leaves {
			dst, s.leaves[i] = appendLeaves(dst, values), values[:0]
		}
		return dst
	}
}
