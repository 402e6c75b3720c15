package mssqlsim

import (
	"io"
)

const (
	tokenReturnStatus = 0x79
	tokenColumns      = 0x81
	tokenError        = 0xAA
	tokenInfo         = 0xAB
	tokenLoginAck     = 0xAD
	tokenRow          = 0xD1
	tokenEnvChange    = 0xE3
	tokenDone         = 0xFD
	tokenDoneProc     = 0xFE
	tokenDoneInProc   = 0xFF

	doneMore      = 0x01
	doneError     = 0x02
	doneCount     = 0x10
	doneAttention = 0x20

	envDatabase   = 1
	envPacketSize = 4
	envBegin      = 8
	envCommit     = 9
	envRollback   = 10
)

// reply builds the token stream that answers one request.
type reply struct {
	w          io.Writer
	packetSize int
	buf        []byte
	err        error // the first failed write
}

// flush sends the whole packets in the buffer; with last, everything.
func (r *reply) flush(last bool) {
	room := r.packetSize - headerSize
	rest := r.buf
	var out []byte
	for len(rest) > room {
		out, rest = appendPacket(out, packetReply, 0, rest[:room]), rest[room:]
	}
	if last {
		out, rest = appendPacket(out, packetReply, statusLast, rest), nil
	}
	if r.err == nil {
		_, r.err = r.w.Write(out)
	}
	r.buf = append(r.buf[:0], rest...)
}

func (r *reply) token(id byte, body []byte) {
	r.buf = append(le.AppendUint16(append(r.buf, id), uint16(len(body))), body...)
}

// appendText writes UTF-16 after a count of characters that takes size bytes.
func appendText(b []byte, s string, size int) []byte {
	data := appendUTF16(nil, s)
	data = data[:min(len(data), 2*(1<<(8*size)-1), 8000)]
	return append(appendUint(b, uint64(len(data)/2), size), data...)
}

func (r *reply) done(token byte, status uint16, count int) {
	r.buf = le.AppendUint64(le.AppendUint16(le.AppendUint16(append(r.buf, token), status), 0), uint64(count))
}

func (r *reply) message(token byte, e *sqlError) {
	b := append(le.AppendUint32(nil, uint32(e.number)), 1, e.severity)
	b = appendText(appendText(appendText(b, e.message, 2), serverName, 1), "", 1)
	r.token(token, le.AppendUint32(b, uint32(max(e.line, 1))))
}

func (r *reply) info(number int, text string) {
	r.message(tokenInfo, &sqlError{number: number, message: text})
}

func (r *reply) envText(what byte, value string) {
	r.token(tokenEnvChange, appendText(appendText([]byte{what}, value, 1), value, 1))
}

func (r *reply) envTransaction(what byte) {
	descriptor := le.AppendUint64([]byte{8}, 1)
	if what == envBegin {
		r.token(tokenEnvChange, append(append([]byte{what}, descriptor...), 0))
	} else {
		r.token(tokenEnvChange, append([]byte{what, 0}, descriptor...))
	}
}

func (r *reply) resultSet(columns []field, rows [][]any) {
	r.buf = le.AppendUint16(append(r.buf, tokenColumns), uint16(len(columns)))
	types := make([]sqlType, len(columns))
	for i, c := range columns {
		types[i] = wireType(c.typ)
		r.buf = append(r.buf, 0, 0, 0, 0, 1, 0) // user type; flags: nullable
		r.buf = appendText(appendTypeInfo(r.buf, types[i]), c.name, 1)
	}
	for _, row := range rows {
		r.buf = append(r.buf, tokenRow)
		for i, t := range types {
			r.buf = appendValue(r.buf, t, row[i])
		}
		if len(r.buf) > 64<<10 {
			r.flush(false)
		}
	}
}
