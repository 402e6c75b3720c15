package starrockssim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// The states of a transaction.
const (
	statePrepare   = "PREPARE"
	statePrepared  = "PREPARED"
	stateCommitted = "COMMITTED"
	stateVisible   = "VISIBLE"
	stateAborted   = "ABORTED"
)

const (
	mostLabels   = 1000
	mostJSONSize = 100 << 20
)

var labelForm = regexp.MustCompile(`^\w{1,128}$`)

type transaction struct {
	label, state string
	table        *table
	changes      []change
	// filtered counts the rows that were left out, of which ratio allows a share.
	filtered int
	ratio    float64
	failure  error
}

// redirectedKey finds, in a request's context, whether its connection has had a redirect.
type redirectedKey struct{}

// request is one of Stream Load's.
type request struct {
	op, db, table, label string
	header               http.Header
	body                 []byte
}

func failed(status, format string, args ...any) Reply {
	return Reply{"Status": status, "Message": fmt.Sprintf(format, args...)}
}

func (s *Server) routes(front bool) http.Handler {
	mux := http.NewServeMux()
	route := func(pattern, op string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, op, front) })
	}
	route("PUT /api/{db}/{table}/_stream_load", "_stream_load")
	route("GET /api/{db}/get_load_state", "get_load_state")
	route("PUT /api/transaction/load", "load")
	for _, op := range []string{"begin", "prepare", "commit", "rollback"} {
		route("POST /api/transaction/"+op, op)
	}
	return mux
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, op string, front bool) {
	redirected := r.Context().Value(redirectedKey{}).(*atomic.Bool)
	if user, password, _ := r.BasicAuth(); user != User || password != s.password || redirected.Load() {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	s.mu.Lock()
	faults := s.faults
	s.mu.Unlock()
	var reply Reply
	switch {
	case !front, op == "commit", op == "rollback", op == "get_load_state":
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		proceed := func() Reply {
			return s.run(request{
				op: op, db: cmp.Or(r.PathValue("db"), r.Header.Get("db")), table: cmp.Or(r.PathValue("table"), r.Header.Get("table")),
				label: cmp.Or(r.Header.Get("label"), r.URL.Query().Get("label")), header: r.Header, body: body,
			})
		}
		if faults.Meddle == nil {
			reply = proceed()
		} else if reply = faults.Meddle(op, proceed); reply == nil {
			panic(http.ErrAbortHandler)
		}
	case r.Method == http.MethodPut && r.Header.Get("Expect") != "100-continue":
		reply = failed("FAILED", "There is no 100-continue header")
	case faults.NoBackend:
		reply = failed("FAILED", "No backend alive.")
	default:
		redirected.Store(true)
		to := url.URL{Scheme: "http", User: url.UserPassword(User, s.password), Host: cmp.Or(faults.Backend, s.Backend()), Path: r.URL.Path, RawPath: r.URL.RawPath}
		http.Redirect(w, r, to.String(), http.StatusTemporaryRedirect)
		return
	}
	_ = json.NewEncoder(w).Encode(reply) // the client may have gone
}

func (s *Server) run(r request) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.databases[r.db]
	if db == nil || !labelForm.MatchString(r.label) {
		return failed("FAILED", "unknown database, or invalid label")
	}
	t := db.transactions[r.label]
	switch {
	case r.op == "get_load_state" && t == nil:
		return Reply{"status": "OK", "state": "UNKNOWN"}
	case r.op == "get_load_state":
		return Reply{"status": "OK", "state": t.state}
	case r.op == "begin", r.op == "_stream_load":
		return s.begin(db, r)
	case t == nil, t.state != statePrepare && (r.op == "load" || r.op == "prepare"):
		return failed("TXN_NOT_EXISTS", "Transaction with label %s not exists", r.label)
	case r.op == "load" && db.tables[r.table] != t.table:
		return failed("INVALID_ARGUMENT", "the request's table is not the transaction's")
	case r.op == "load":
		s.take(t, r)
	case r.op == "prepare":
		return s.prepare(db, t, "OK", "INTERNAL_ERROR")
	case r.op == "commit" && t.state == statePrepared:
		s.commit(db, t)
	case r.op == "rollback" && (t.state == statePrepare || t.state == statePrepared):
		s.end(db, t, stateAborted)
	case t.state == statePrepare, (t.state == stateAborted) != (r.op == "rollback"):
		return failed("FAILED", "Can not %s %s transaction, label is %s", r.op, t.state, r.label)
	}
	return Reply{"Status": "OK", "Label": r.label}
}

// begin starts a transaction, and sees a plain load through.
func (s *Server) begin(db *database, r request) Reply {
	plain := r.op == "_stream_load"
	if old := db.transactions[r.label]; old != nil && old.state != stateAborted {
		status := map[bool]string{true: "Label Already Exists", false: "LABEL_ALREADY_EXISTS"}[plain]
		return Reply{"Status": status, "ExistingJobStatus": map[bool]string{true: "FINISHED", false: "RUNNING"}[old.state == stateVisible || old.state == stateCommitted]}
	}
	t := &transaction{label: r.label, state: statePrepare, table: db.tables[r.table]}
	if t.table == nil {
		return failed("Fail", "unknown table %q", r.table)
	}
	if db.transactions[r.label] = t; !plain {
		return Reply{"Status": "OK", "Label": r.label}
	}
	s.take(t, r)
	reply := s.prepare(db, t, "Success", "Fail")
	if t.state == statePrepared {
		if s.commit(db, t); t.state == stateCommitted {
			reply["Status"] = "Publish Timeout"
		}
	}
	return reply
}

// take reads a body's rows. As in StarRocks, what is wrong with them comes out when the transaction is prepared.
func (s *Server) take(t *transaction, r request) {
	var rows []map[string]json.RawMessage
	is := func(name string) bool { return strings.EqualFold(r.header.Get(name), "true") }
	switch {
	case r.header.Get("format") != "json" || !is("strip_outer_array") || r.header.Get("jsonpaths") != "":
		t.failure = errors.New("the simulator takes only a JSON array, mapped by name")
	case len(r.body) > mostJSONSize && !is("ignore_json_size"):
		t.failure = errors.New("the size of this batch exceeds the max size of json type data")
	case json.Unmarshal(r.body, &rows) != nil:
		t.failure = errors.New("data quality error: failed to parse json")
	}
	names, err := t.table.loadColumns(r.header.Get("columns"))
	t.failure = cmp.Or(t.failure, err)
	t.ratio, _ = strconv.ParseFloat(r.header.Get("max_filter_ratio"), 64)
	for _, members := range rows {
		given, deletes := map[int]*string{}, false
		for name, i := range names {
			if raw := members[name]; i < 0 {
				deletes = string(raw) == "1"
			} else if given[i] = nil; raw != nil && string(raw) != "null" {
				text := string(raw)
				if raw[0] == '"' {
					_ = json.Unmarshal(raw, &text) // it was parsed once already
				}
				given[i] = &text
			}
		}
		if row, err := t.table.accept(given, is("strict_mode"), s.faults.Refuse); errors.Is(err, errFiltered) {
			if t.filtered++; t.ratio == 0 {
				t.failure = cmp.Or(t.failure, err)
			}
		} else if t.failure = cmp.Or(t.failure, err); err == nil {
			t.changes = append(t.changes, change{row, deletes})
		}
	}
}

// loadColumns gives the column of each name in a `columns` header, and -1 for __op.
func (t *table) loadColumns(header string) (map[string]int, error) {
	names := map[string]int{}
	var listed []string
	err := parse(header, func(p *parser) {
		for more := header != ""; more; more = p.accept(",") {
			listed = append(listed, p.name())
		}
	})
	if header == "" {
		for _, c := range t.columns {
			listed = append(listed, c.name)
		}
		if t.model == primaryKeys {
			listed = append(listed, "__op")
		}
	}
	for _, name := range listed {
		if names[name] = t.find(name); names[name] < 0 && (name != "__op" || t.model != primaryKeys) {
			delete(names, name) // StarRocks takes it for a field that is not stored
		}
	}
	return names, err
}

func (s *Server) prepare(db *database, t *transaction, good, bad string) Reply {
	total := len(t.changes) + t.filtered
	reply := Reply{"Status": good, "Label": t.label, "NumberTotalRows": total, "NumberLoadedRows": len(t.changes), "NumberFilteredRows": t.filtered}
	if total == 0 {
		t.failure = cmp.Or(t.failure, errors.New("all partitions have no load data"))
	} else if float64(t.filtered) > t.ratio*float64(total) {
		t.failure = cmp.Or(t.failure, errFiltered)
	}
	if t.state = statePrepared; t.failure != nil {
		reply["Status"], reply["Message"] = bad, t.failure.Error()
		s.end(db, t, stateAborted)
	}
	return reply
}

func (s *Server) commit(db *database, t *transaction) {
	publish := func() {
		for _, c := range t.changes {
			t.table.apply(c)
		}
		s.end(db, t, stateVisible)
	}
	if t.state = stateCommitted; s.faults.PublishAfter == 0 {
		publish()
		return
	}
	time.AfterFunc(s.faults.PublishAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		publish()
	})
}

// end finishes a transaction, and forgets the oldest that have.
func (s *Server) end(db *database, t *transaction, state string) {
	t.state, t.changes = state, nil
	for db.ended = append(db.ended, t.label); len(db.ended) > mostLabels || s.faults.KeepsNoLabels && len(db.ended) > 0; db.ended = db.ended[1:] {
		if old := db.transactions[db.ended[0]]; old != nil && (old.state == stateVisible || old.state == stateAborted) {
			delete(db.transactions, old.label)
		}
	}
}
