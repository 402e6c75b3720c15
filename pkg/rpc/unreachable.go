package rpc

import (
	"errors"
	"net"
	"strings"

	"google.golang.org/grpc/status"

	"braid/pkg/problem"
)

// Unreachable puts gRPC's account of a failed connection in plain words. fix is empty unless TLS may be at fault.
func (s Security) Unreachable(err error) (cause, fix string) {
	const clientCertificate = "set BRAID_TLS_CERT and BRAID_TLS_KEY to a certificate that its BRAID_TLS_CLIENT_CA signed"
	message := status.Convert(err).Message()
	parts := strings.Split(strings.TrimRight(message, `"`), ": ")
	cause = parts[len(parts)-1]
	closed := cause == "EOF" || cause == "connection reset by peer" || cause == "broken pipe"
	switch untrusted := problem.Untrusted(errors.New(message), "the server", "BRAID_TLS_CA"); {
	case untrusted != nil:
		return untrusted.What, untrusted.Fix
	case strings.Contains(message, "remote error: tls: "):
		return "it refuses this client: " + cause, clientCertificate
	case strings.Contains(message, "does not look like a TLS handshake"):
		return "it does not use TLS", "give it a certificate, or unset the BRAID_TLS variables here"
	case closed && s.Client == nil:
		return "it closed the connection", "if it uses TLS, set BRAID_TLS_CA"
	case closed:
		return "it closed the connection", "if it asks for client certificates, " + clientCertificate
	case cause == net.ErrClosed.Error():
		return "it does not answer (it may be waiting for Kafka: see its log)", ""
	}
	return cause, ""
}
