package rpc

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Guard makes an HTTP API require the token, as a bearer token or as the password
// of basic authentication. It also keeps out web pages, which a browser lets reach
// loopback, and to which it lends the passwords and certificates that it holds.
func (s Security) Guard(next http.Handler) http.Handler {
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, basic := r.BasicAuth()
		if !basic {
			token = bearerToken(r.Header.Get("Authorization"))
		}
		switch {
		case !s.accepts(token):
			w.Header().Set("WWW-Authenticate", `Basic realm="braid"`)
			refuse(w, http.StatusUnauthorized, "send BRAID_TOKEN as a bearer token or as the password")
		case origins.Check(r) != nil:
			refuse(w, http.StatusForbidden, "a page of another site may not change anything here")
		case s.Token == "" && s.Server == nil && !isLocalName(r.Host):
			refuse(w, http.StatusForbidden, "use localhost or an IP address in the URL, or set BRAID_TOKEN to allow any name")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLocalName reports whether no site can own a Host. One that points its own name at loopback counts as the same origin.
func isLocalName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return strings.EqualFold(name, "localhost") || net.ParseIP(name) != nil
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "{\"error_code\":%d,\"message\":%q}\n", status, message)
}
