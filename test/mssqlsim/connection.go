package mssqlsim

import (
	"cmp"
	"context"
	"io"
	"net"
	"strconv"
)

// serve runs one client connection.
func (s *Server) serve(ctx context.Context, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	stream, login, err := negotiate(conn, s.cert)
	if err != nil {
		return
	}
	se := &session{server: s, hangUp: hangUp, out: &reply{w: stream, packetSize: 4096}}
	defer se.locked(se.close)
	if !se.logIn(login.body) {
		return
	}
	type job struct {
		request
		ctx context.Context
	}
	jobs := make(chan job)
	// Reading goes on during a request, so that ATTENTION can cancel it.
	s.running.Go(func() {
		defer close(jobs)
		readRequests(ctx, stream, func(ctx context.Context, req request) { jobs <- job{req, ctx} })
		hangUp()
	})
	for j := range jobs {
		se.ctx = j.ctx
		se.answer(j.request)
		if se.out.flush(true); se.out.err != nil {
			hangUp()
		}
	}
}

// readRequests hands on each request with a context that the next one cancels.
func readRequests(ctx context.Context, stream io.Reader, handle func(context.Context, request)) {
	for req, err := readRequest(stream); err == nil; {
		current, cancel := context.WithCancel(ctx)
		handle(current, req)
		req, err = readRequest(stream)
		cancel()
	}
}

func (se *session) logIn(body []byte) bool {
	packetSize := se.out.packetSize
	err := catch(func() {
		field := func(at int) []byte { return body[le.Uint16(body[at:]):][:2*le.Uint16(body[at+2:])] }
		password := field(44)
		for i, b := range password {
			b ^= 0xA5
			password[i] = b<<4 | b>>4
		}
		user, name := decodeText(field(40), tString), cmp.Or(decodeText(field(68), tString), "master")
		packetSize = min(max(int(le.Uint32(body[8:])), 512), 32767)
		se.locked(func() { se.authenticate(user, decodeText(password, tString), name) })
	})
	if err != nil {
		se.out.message(tokenError, err)
		se.out.done(tokenDone, doneError, 0)
	} else {
		se.out.envText(envDatabase, se.db.name)
		ack := appendText([]byte{1, 0x74, 0, 0, 4}, "Microsoft SQL Server", 1)
		se.out.token(tokenLoginAck, append(ack, 16, 0, 0x03, 0xE8))
		se.out.envText(envPacketSize, strconv.Itoa(packetSize))
		se.out.done(tokenDone, 0, 0)
	}
	se.out.flush(true)
	se.out.packetSize = packetSize
	return err == nil
}

// answer runs one request and writes every token of its reply.
func (se *session) answer(req request) {
	if req.kind == packetAttention {
		se.out.done(tokenDone, doneAttention, 0)
		return
	}
	final := byte(tokenDone)
	se.doneToken, se.variables, se.failed = tokenDone, map[string]*variable{}, false
	err := catch(func() {
		if req.reset {
			se.locked(se.reset)
		}
		body := &req.body
		refuseIf(req.kind != packetBatch && req.kind != packetRPC && req.kind != packetTransaction, "TDS packet type "+strconv.Itoa(int(req.kind)))
		body.take(body.uint(4) - 4) // ALL_HEADERS
		switch req.kind {
		case packetBatch:
			se.runBatch(decodeText(*body, tString))
		case packetRPC:
			final, se.doneToken = tokenDoneProc, tokenDoneInProc
			se.callProcedure(readRPC(body))
			se.out.buf = le.AppendUint32(append(se.out.buf, tokenReturnStatus), 0)
		default:
			se.locked(func() { se.transactionRequest(body) })
		}
	})
	if err != nil && se.ctx.Err() == nil {
		se.report(err)
	}
	se.out.done(final, uint16(bit(se.failed))*doneError, 0)
}

func readRPC(body *cursor) (name objectName, args []argument) {
	if le.Uint16(*body) == 0xFFFF {
		body.take(2)
		refuseIf(body.uint(2) != 10, "prepared statements and cursors")
		name.base = "sp_executesql"
	} else {
		name = splitName(body.text(2))
	}
	body.take(2) // option flags
	for len(*body) > 0 {
		arg := argument{name: body.text(1)}
		refuseIf(body.uint(1)&1 != 0, "OUTPUT parameters")
		arg.typ, arg.value = body.parameter()
		args = append(args, arg)
	}
	return name, args
}

func (se *session) transactionRequest(body *cursor) {
	switch body.uint(2) {
	case 5:
		if level := body.uint(1); level != 0 {
			se.isolation = [...]string{1: "ReadUncommitted", 2: "ReadCommitted", 3: "RepeatableRead", 4: "Serializable", 5: "Snapshot"}[level]
		}
		se.begin()
	case 7:
		se.commit()
	case 8:
		se.rollback()
	default:
		panic(unsupported("this transaction manager request"))
	}
}
