package mysql

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"

	"braid/pkg/mysqldb"
	"braid/pkg/row"
)

// charset turns a character set's bytes into UTF-8.
type charset struct {
	// first returns the character that starts b, and its bytes, or 0 bytes if there is none. It is nil for UTF-8.
	first func(b []byte) (rune, int)
	// keepsASCII says that bytes under 128 stand for themselves.
	keepsASCII bool
}

// unicodeCharsets need no table. Only an enum's labels, and statements, are read as text when they are binary.
var unicodeCharsets = map[string]*charset{
	"utf8mb4": {}, "utf8mb3": {}, binaryCharset: {},
	"ucs2": {first: firstOfUTF16(binary.BigEndian)}, "utf16": {first: firstOfUTF16(binary.BigEndian)},
	"utf16le": {first: firstOfUTF16(binary.LittleEndian)}, "utf32": {first: firstOfUTF32},
}

func firstOfUTF16(order binary.ByteOrder) func([]byte) (rune, int) {
	return func(b []byte) (rune, int) {
		if len(b) >= 2 && !utf16.IsSurrogate(rune(order.Uint16(b))) {
			return rune(order.Uint16(b)), 2
		}
		if len(b) >= 4 {
			if r := utf16.DecodeRune(rune(order.Uint16(b)), rune(order.Uint16(b[2:]))); r != utf8.RuneError {
				return r, 4
			}
		}
		return 0, 0
	}
}

func firstOfUTF32(b []byte) (rune, int) {
	if len(b) >= 4 && utf8.ValidRune(rune(bigEndian(b[:4]))) {
		return rune(bigEndian(b[:4])), 4
	}
	return 0, 0
}

// decode returns Text, which may share raw's memory, or else raw as Bytes.
func (c *charset) decode(raw []byte, m *memory) (v row.Value, ok bool) {
	if c.first == nil && utf8.Valid(raw) || c.keepsASCII && isASCII(raw) {
		return row.NewString(row.Text, row.Borrow(raw)), true
	}
	text := m.start()
	for rest := raw; len(rest) > 0; {
		r, n := rune(0), 0
		if c.first != nil {
			r, n = c.first(rest)
		}
		if n == 0 {
			return row.NewString(row.Bytes, row.Borrow(raw)), false
		}
		text, rest = utf8.AppendRune(text, r), rest[n:]
	}
	return row.NewString(row.Text, m.keep(text)), true
}

func isASCII(b []byte) bool {
	var all byte
	for _, c := range b {
		all |= c
	}
	return all < utf8.RuneSelf
}

// charsets learns the server's character sets from the server, whose tables differ from the standard ones: its latin1 is not ISO's.
type charsets struct {
	db querier

	mu          sync.Mutex
	byName      map[string]*charset
	byCollation map[int]string
}

// nameOf returns the character set of a collation's number.
func (c *charsets) nameOf(ctx context.Context, collation int) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byCollation == nil {
		var id int
		var name string
		all := map[int]string{}
		if err := eachRow(ctx, c.db, "SELECT id, character_set_name FROM information_schema.collations", func() { all[id] = name }, &id, &name); err != nil {
			return "", err
		}
		c.byCollation = all
	}
	if c.byCollation[collation] == "" {
		return "", fmt.Errorf("the binary log names collation %d, which the server does not have", collation)
	}
	return c.byCollation[collation], nil
}

// charactersQuery lists the characters of one to three bytes that a set has in Unicode. Any other converts to NULL, or a question mark.
const charactersQuery = `
	WITH RECURSIVE byte(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM byte WHERE n < 255),
	longest(bytes) AS (SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = %s),
	candidate(code) AS (
		SELECT CHAR(n) FROM byte
		UNION ALL SELECT CHAR(a.n, b.n) FROM longest, byte a, byte b WHERE bytes > 1 AND a.n >= 128 AND b.n >= 64
		UNION ALL SELECT CHAR(143, a.n, b.n) FROM longest, byte a, byte b WHERE bytes = 3 AND a.n > 160 AND b.n > 160)
	SELECT code, CONVERT(CONVERT(code USING %s) USING utf8mb4) FROM candidate`

func (c *charsets) get(ctx context.Context, name string) (*charset, error) {
	if known := unicodeCharsets[name]; known != nil {
		return known, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byName[name]; known != nil {
		return known, nil
	}
	table := &characters{long: map[uint64]rune{}, gb18030: name == "gb18030"}
	var code, text []byte
	if err := eachRow(ctx, c.db, fmt.Sprintf(charactersQuery, mysqldb.Literal(name), mysqldb.Quote(name)), func() { table.add(code, text) }, &code, &text); err != nil {
		return nil, fmt.Errorf("read character set %s: %w", name, err)
	}
	learnt := &charset{first: table.first, keepsASCII: true}
	for b := range rune(utf8.RuneSelf) {
		learnt.keepsASCII = learnt.keepsASCII && table.single[b] == b+1
	}
	if c.byName == nil {
		c.byName = map[string]*charset{}
	}
	c.byName[name] = learnt
	return learnt, nil
}

// prepare readies a type for its values to be read.
func (c *charsets) prepare(ctx context.Context, t *sqlType) (err error) {
	if t.kind = t.rowType().Kind; t.kind == row.Text {
		t.charset, err = c.get(ctx, t.charsetName)
	}
	return err
}

// characters is the table of a set. No character's bytes start another's.
type characters struct {
	// single has one more than each byte's character, or 0.
	single [256]rune
	long   map[uint64]rune
	// gb18030 also has over a million characters of four bytes, which follow a rule.
	gb18030 bool
}

func (t *characters) add(code, text []byte) {
	switch r, n := utf8.DecodeRune(text); {
	case n == 0 || n < len(text) || r == '?' && string(code) != "?":
	case len(code) == 1:
		t.single[code[0]] = r + 1
	default:
		t.long[bigEndian(code)] = r
	}
}

func (t *characters) first(b []byte) (rune, int) {
	if r := t.single[b[0]]; r != 0 {
		return r - 1, 1
	}
	for n := 2; n <= min(3, len(b)); n++ {
		if r, known := t.long[bigEndian(b[:n])]; known {
			return r, n
		}
	}
	if t.gb18030 && len(b) >= 4 {
		return firstOfGB18030(b[:4])
	}
	return 0, 0
}

func firstOfGB18030(code []byte) (rune, int) {
	switch string(code) {
	case "\x81\x35\xf4\x37": // the edition of 2005, which MySQL follows, changed this one
		return 0xe7c7, 4
	case "\x84\x31\xa4\x37":
		return utf8.RuneError, 4
	}
	text, err := simplifiedchinese.GB18030.NewDecoder().Bytes(code)
	if r, n := utf8.DecodeRune(text); err == nil && n == len(text) && r != utf8.RuneError {
		return r, 4
	}
	return 0, 0
}

// decodeLoosely passes on the bytes that are no character, as a statement's binary strings are.
func (c *charset) decodeLoosely(raw []byte) string {
	if c.first == nil {
		return row.Borrow(raw)
	}
	text := make([]byte, 0, len(raw))
	for len(raw) > 0 {
		if r, n := c.first(raw); n > 0 {
			text, raw = utf8.AppendRune(text, r), raw[n:]
		} else {
			text, raw = append(text, raw[0]), raw[1:]
		}
	}
	return row.Borrow(text)
}
