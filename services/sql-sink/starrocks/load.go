package starrocks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
)

const (
	// answerWithin bounds one request, and one wait for a load to show.
	answerWithin = 2 * time.Minute
	// tidyWithin bounds a rollback, which the server would also do by itself.
	tidyWithin = 2 * time.Second
	askEvery   = 50 * time.Millisecond
	// preparedLife is how long StarRocks keeps a transaction that waits for its commit. It is also the default.
	preparedLife = 24 * time.Hour
)

// The states of a load.
const (
	prepared  = "PREPARED"
	committed = "COMMITTED"
	visible   = "VISIBLE"
	aborted   = "ABORTED"
	// unknown is also that of a load which has ended, once a thousand others have followed it.
	unknown = "UNKNOWN"
)

// errRows says that StarRocks refuses some of a load's rows. Its own words may quote them.
var errRows = errors.New("StarRocks refuses some of the rows")

// loader speaks Stream Load.
type loader struct {
	*address
	http *http.Client
}

func newLoader(a *address) *loader {
	// A frontend misreads the next request on a connection that it has redirected.
	transport := &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: 5 * time.Second}
	if a.sql.TLS != nil {
		transport.TLSClientConfig = a.sql.TLS.Clone()
		transport.TLSClientConfig.ServerName = "" // each node has its own
	}
	return &loader{a, &http.Client{
		Transport: transport, Timeout: answerWithin,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// load is rows for a table.
type load struct {
	table, columns string
	// body is a JSON array.
	body []byte
}

func (l load) header(label string) http.Header {
	return http.Header{
		"label": {label}, "format": {"json"}, "strip_outer_array": {"true"}, "ignore_json_size": {"true"}, "columns": {l.columns},
		// By default a value that does not convert becomes NULL, and times are Shanghai's.
		"strict_mode": {"true"}, "max_filter_ratio": {"0"}, "timezone": {"UTC"},
	}
}

func newLabel() string { return "braid_" + rand.Text() }

// reply is the answer to any request. Failures too come with HTTP's 200.
type reply struct {
	Status, Message, Msg, State string
	NumberFilteredRows          int64
}

// err is nil if the reply has one of the good statuses, and all the rows were taken.
func (r reply) err(what string, good ...string) error {
	message := cmp.Or(r.Message, r.Msg)
	lower := strings.ToLower(message)
	for _, sign := range []string{"filtered rows", "data quality", "failed to parse", "primary key size"} {
		if r.NumberFilteredRows > 0 || strings.Contains(lower, sign) {
			return errRows
		}
	}
	for _, status := range good {
		if r.Status == status {
			return nil
		}
	}
	if strings.Contains(lower, "access denied") {
		return errDenied
	}
	message, _, _ = strings.Cut(message, "value=")
	return fmt.Errorf("%s: StarRocks answers %.40s: %.400s", what, r.Status, message)
}

var errDenied = problem.New("starrocks.denied", "StarRocks refuses the user's load").
	WithFix("check the URL's password, and run GRANT INSERT, SELECT ON ALL TABLES IN DATABASE name TO USER name")

// send makes one request. It returns either the reply or, for a redirect, where to repeat it.
func (l *loader) send(ctx context.Context, method string, to *url.URL, header http.Header, body []byte) (r reply, next *url.URL, err error) {
	request, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(body))
	if err != nil {
		return r, nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Expect", "100-continue")
	request.SetBasicAuth(l.sql.User, l.sql.Passwd)
	response, err := l.http.Do(request)
	if p := problem.Untrusted(err, "StarRocks", "the URL's ssl-ca"); p != nil {
		return r, nil, p
	} else if err != nil && to.Host != l.front.Host {
		return r, nil, fmt.Errorf("reach the backend that StarRocks names, for which load-via=HOST:8040 in the URL can stand in: %w", errors.Unwrap(err))
	} else if err != nil {
		return r, nil, fmt.Errorf("reach StarRocks at its http-port: %w", err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if next, err = response.Location(); err != nil {
			return r, nil, errors.New("StarRocks redirects to no valid address") // which may hold the password
		}
		next, err = l.follow(next)
		return r, next, err
	case http.StatusUnauthorized, http.StatusForbidden:
		return r, nil, errDenied
	}
	const longestReply = 1 << 20
	if json.NewDecoder(io.LimitReader(response.Body, longestReply)).Decode(&r) != nil || r.Status == "" {
		return r, nil, fmt.Errorf("%s answers %s, and not as StarRocks' http-port does", to.Host, response.Status)
	}
	return r, nil, nil
}

// call follows redirects: to the leading frontend, and from there to a backend.
func (l *loader) call(ctx context.Context, method string, to *url.URL, header http.Header, body []byte) (r reply, err error) {
	const mostHops = 4
	for range mostHops {
		if r, to, err = l.send(ctx, method, to, header, body); to == nil {
			return r, err
		}
	}
	return r, errors.New("StarRocks redirects in a circle; load-via must name a backend")
}

func (l *loader) api(parts ...string) *url.URL {
	u := l.front
	u.Path, u.RawPath = "/api", "/api"
	for _, part := range parts {
		u.Path, u.RawPath = u.Path+"/"+part, u.RawPath+"/"+url.PathEscape(part)
	}
	return &u
}

// probe tests that a load into a table would reach a backend that may have the password. It sends none there.
func (l *loader) probe(ctx context.Context, table string) error {
	r, next, err := l.send(ctx, http.MethodPut, l.api(l.sql.DBName, table, "_stream_load"), load{}.header(newLabel()), []byte("[]"))
	if err == nil && next == nil && r.Status == "FAILED" {
		return r.err("look for a backend")
	}
	return err
}

func (l *loader) state(ctx context.Context, label string) (string, error) {
	u := l.api(l.sql.DBName, "get_load_state")
	u.RawQuery = url.Values{"label": {label}}.Encode()
	r, err := l.call(ctx, http.MethodGet, u, nil, nil)
	if err == nil {
		err = r.err("ask about a load", "OK")
	}
	return r.State, err
}

// outcome waits for a load that needs no more requests, and returns visible, aborted or unknown.
func (l *loader) outcome(ctx context.Context, label string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	for seenCommitted := false; ; {
		state, err := l.state(ctx, label)
		if state == unknown && seenCommitted {
			return visible, err
		} else if err != nil || state == visible || state == aborted || state == unknown {
			return state, err
		}
		if seenCommitted = state == committed; bus.Sleep(ctx, askEvery) != nil {
			return "", fmt.Errorf("load %s is still %s: %w", label, state, ctx.Err())
		}
	}
}

// loadNow is a load of one step, for rows that do no harm twice. It returns once they show.
func (l *loader) loadNow(ctx context.Context, rows load) (err error) {
	const tries = 3
	label := newLabel()
	for range tries {
		var r reply
		if r, err = l.call(ctx, http.MethodPut, l.api(l.sql.DBName, rows.table, "_stream_load"), rows.header(label), rows.body); err != nil {
			if problem.As(err) != nil {
				return err
			}
			continue
		}
		if err = r.err("load rows", "Success", "Publish Timeout", "Label Already Exists"); err != nil || r.Status == "Success" {
			return err
		}
		if state, err := l.outcome(ctx, label); err != nil || state == visible {
			return err
		}
		err = fmt.Errorf("load %s did not take effect", label)
	}
	return err
}

// step is one request of a transaction. It is repeated only if it was not taken, as rows sent twice would count twice.
func (l *loader) step(ctx context.Context, method, op, label string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	header["db"], header["label"] = []string{l.sql.DBName}, []string{label}
	for {
		r, err := l.call(ctx, method, l.api("transaction", op), header, body)
		if err != nil {
			return err
		} else if r.Status != "TXN_IN_PROCESSING" || bus.Sleep(ctx, askEvery) != nil {
			return r.err(op+" a transaction", "OK")
		}
	}
}

// prepare has StarRocks hold rows durably and out of sight, until commit or rollBack.
func (l *loader) prepare(ctx context.Context, label string, rows load) error {
	seconds := func(d time.Duration) []string { return []string{fmt.Sprint(int(d.Seconds()))} }
	header := rows.header(label)
	header["table"] = []string{rows.table}
	err := l.step(ctx, http.MethodPost, "begin", label, http.Header{"table": {rows.table}, "timeout": seconds(2 * answerWithin)}, nil)
	if err == nil {
		err = l.step(ctx, http.MethodPut, "load", label, header, rows.body)
	}
	if err == nil {
		err = l.step(ctx, http.MethodPost, "prepare", label, http.Header{"prepared_timeout": seconds(preparedLife)}, nil)
	}
	if err != nil {
		l.rollBack(ctx, label)
	}
	return err
}

// commit ends a prepared transaction, which others may have tried too, and returns its outcome.
func (l *loader) commit(ctx context.Context, label string) (string, error) {
	failure := l.step(ctx, http.MethodPost, "commit", label, http.Header{}, nil)
	if failure != nil {
		if state, err := l.state(ctx, label); err != nil || state == prepared {
			return "", failure
		}
	}
	state, err := l.outcome(ctx, label)
	if state == unknown && failure == nil {
		state = visible
	}
	return state, err
}

// rollBack frees a transaction that no checkpoint names. If it fails, the transaction expires.
func (l *loader) rollBack(ctx context.Context, label string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyWithin)
	defer cancel()
	_ = l.step(ctx, http.MethodPost, "rollback", label, http.Header{}, nil)
}
