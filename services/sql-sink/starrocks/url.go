package starrocks

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
)

// The URL has these options, and those of a mysql:// URL for TLS.
var ownOptions = []string{"http-port", "backends", "load-via", "replication-num"}

// address is a parsed URL.
type address struct {
	sql *mysql.Config
	// front is the frontend's HTTP address. It uses TLS if sql does.
	front url.URL
	// backends are the names, *.domains and networks that a redirect may lead to, beside the frontend's host.
	backends []string
	// via takes the place of the host and port in every redirect.
	via string
	// replicas is for the tables that the sink makes, or 0 for the cluster's default.
	replicas int
}

func badURL(format string, args ...any) *problem.Error {
	return problem.New("starrocks.url", "the StarRocks URL "+format, args...).
		WithFix("write starrocks://USER:PASSWORD@HOST:9030/DATABASE?http-port=8030, with special characters in the password percent-encoded")
}

func parseAddress(text string) (*address, error) {
	u, err := url.Parse(text)
	var query url.Values
	if err == nil {
		query, err = url.ParseQuery(u.RawQuery)
	}
	if err != nil || u.Scheme != "starrocks" && u.Scheme != "mysql" || u.Hostname() == "" || u.User.Username() == "" || len(u.Path) < 2 || u.Fragment != "" || !fitsHeader(u.Path[1:]) {
		return nil, badURL("is malformed, or lacks a user, a host or a database")
	}
	known := slices.Concat(ownOptions, mysqldb.Options)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			return nil, badURL("has the unknown option %.40q", name).WithFix("%s", problem.Suggest(name, known))
		}
	}
	a := &address{front: url.URL{Scheme: "http", Host: net.JoinHostPort(u.Hostname(), cmp.Or(query.Get("http-port"), "8030"))}, via: query.Get("load-via")}
	if !isHostPort(a.front.Host) {
		return nil, badURL("has an http-port that is no port")
	}
	if a.via != "" && !isHostPort(a.via) {
		return nil, badURL("has a load-via that is not HOST:PORT").WithFix("write it as load-via=starrocks-be:8040")
	}
	if a.replicas, err = strconv.Atoi(cmp.Or(query.Get("replication-num"), "0")); err != nil || a.replicas < 0 {
		return nil, badURL("has a replication-num that is no count").WithFix("write it as replication-num=1")
	}
	a.backends = strings.FieldsFunc(strings.ToLower(strings.Join(query["backends"], ",")), func(r rune) bool { return r == ',' || r == ' ' })
	for _, entry := range a.backends {
		if _, err := netip.ParsePrefix(entry); err != nil && strings.ContainsAny(strings.TrimPrefix(entry, "*."), "/*") {
			return nil, badURL("has %.60q among its backends", entry).WithFix("list hosts, domains and networks, as in backends=be1,*.starrocks.svc,10.1.0.0/16")
		}
	}
	for _, name := range ownOptions {
		query.Del(name)
	}
	u.Scheme, u.Host, u.RawQuery = "mysql", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9030")), query.Encode()
	if a.sql, err = mysqldb.Parse(u.String()); err != nil {
		return nil, reworded(err)
	}
	// StarRocks prepares few kinds of statement, and would end a long read after five minutes.
	a.sql.InterpolateParams, a.sql.Params["query_timeout"] = true, "86400"
	if a.sql.TLS != nil {
		a.front.Scheme = "https"
	}
	return a, nil
}

func isHostPort(s string) bool {
	host, port, err := net.SplitHostPort(s)
	n, _ := strconv.ParseUint(port, 10, 16)
	return err == nil && host != "" && !strings.ContainsAny(host, "/@") && n > 0 && strconv.FormatUint(n, 10) == port
}

// reworded makes an error of package mysqldb one of StarRocks, which speaks the same protocol.
func reworded(err error) error {
	p, named := problem.As(err), strings.NewReplacer("MySQL", "StarRocks", "mysql.", "starrocks.")
	if p == nil {
		return errors.New(named.Replace(err.Error()))
	}
	return problem.New(named.Replace(p.Code), "%s", named.Replace(p.What)).WithFix("%s", named.Replace(p.Fix))
}

// follow returns where to repeat a request that was redirected, password and all, if the user has allowed that place.
func (a *address) follow(to *url.URL) (*url.URL, error) {
	next := &url.URL{Scheme: to.Scheme, Host: to.Host, Path: to.Path, RawPath: to.RawPath, RawQuery: to.RawQuery}
	switch {
	case a.via != "":
		next.Scheme, next.Host = a.front.Scheme, a.via
	case !a.allows(next):
		return nil, problem.New("starrocks.redirect", "StarRocks sends loads on to %.100q, which the URL does not allow to have the password", next.Host).
			WithFix("if that is one of its nodes, add it to the URL, as in backends=be1,*.starrocks.svc,10.1.0.0/16; if it cannot be reached by that address, add load-via=HOST:8040")
	case next.Scheme != "https" && next.Scheme != a.front.Scheme:
		return nil, problem.New("starrocks.redirect", "StarRocks sends loads on to %.100q without TLS", next.Host).
			WithFix("add load-via=HOST:PORT with a TLS proxy for its backends, or ssl-mode=DISABLED to send the password in clear")
	}
	return next, nil
}

func (a *address) allows(to *url.URL) bool {
	host, front := strings.ToLower(to.Hostname()), strings.ToLower(a.front.Hostname())
	ip, _ := netip.ParseAddr(host)
	return host == front || isLoopback(host) && isLoopback(front) || slices.ContainsFunc(a.backends, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			return network.Contains(ip)
		}
		if domain, wild := strings.CutPrefix(entry, "*"); wild {
			return !ip.IsValid() && strings.HasSuffix(host, domain)
		}
		return entry == host || entry == strings.ToLower(to.Host)
	})
}

func isLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" || host == "::1" }
