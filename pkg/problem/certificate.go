package problem

import "regexp"

// Drivers and gRPC keep only the text of a failed handshake.
var certificateFault = regexp.MustCompile(`x509: ([^"}\n(]*[^"}\n( ])`)

// Untrusted returns the problem of a server whose certificate failed the check, or
// nil if err is anything else. setting says where the user names the authority.
func Untrusted(err error, server, setting string) *Error {
	if err == nil {
		return nil
	}
	m := certificateFault.FindStringSubmatch(err.Error())
	if m == nil {
		return nil
	}
	return New("tls.untrusted", "the certificate of %s is not trusted: %s", server, m[1]).
		WithFix("set %s to the PEM file of the authority that signed it, and connect by a name that the certificate has", setting)
}
