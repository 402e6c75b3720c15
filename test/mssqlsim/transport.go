package mssqlsim

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"errors"
	"io"
	"math/big"
	"net"
	"time"
)

const (
	packetBatch       = 1
	packetRPC         = 3
	packetReply       = 4
	packetAttention   = 6
	packetTransaction = 14
	packetLogin       = 16
	packetPrelogin    = 18

	statusLast  = 0x01
	statusReset = 0x08

	headerSize     = 8
	maxRequestSize = 256 << 20

	encryptLoginOnly = 0
	encryptOn        = 1
	encryptNever     = 2
)

var errProtocol = errors.New("not a TDS request")

// request is one whole message from the client.
type request struct {
	kind  byte
	reset bool
	body  cursor
}

func appendPacket(b []byte, kind, status byte, body []byte) []byte {
	b = binary.BigEndian.AppendUint16(append(b, kind, status), uint16(headerSize+len(body)))
	return append(append(b, 0, 0, 1, 0), body...)
}

func readRequest(r io.Reader) (req request, err error) {
	for {
		var h [headerSize]byte
		if _, err := io.ReadFull(r, h[:]); err != nil {
			return req, err
		}
		size := int(binary.BigEndian.Uint16(h[2:])) - headerSize
		if size < 0 || len(req.body) > maxRequestSize {
			return req, errProtocol
		}
		req.kind, req.reset = h[0], req.reset || h[1]&statusReset != 0
		req.body = append(req.body, make([]byte, size)...)
		if _, err := io.ReadFull(r, req.body[len(req.body)-size:]); err != nil || h[1]&statusLast != 0 {
			return req, err
		}
	}
}

// link is a connection that can carry a TLS handshake inside PRELOGIN packets.
type link struct {
	net.Conn
	in      *bufio.Reader
	framed  bool
	pending []byte
}

func (l *link) Read(p []byte) (int, error) {
	if l.framed && len(l.pending) == 0 {
		req, err := readRequest(l.in)
		if err != nil {
			return 0, err
		}
		l.pending = req.body
	}
	if len(l.pending) == 0 {
		return l.in.Read(p)
	}
	n := copy(p, l.pending)
	l.pending = l.pending[n:]
	return n, nil
}

func (l *link) Write(p []byte) (int, error) {
	if !l.framed {
		return l.Conn.Write(p)
	}
	_, err := l.Conn.Write(appendPacket(nil, packetPrelogin, statusLast, p))
	return len(p), err
}

// negotiate answers PRELOGIN, sets up the encryption that the client asked
// for, and returns the LOGIN7 request with the stream that follows it.
func negotiate(conn net.Conn, cert tls.Certificate) (stream io.ReadWriter, login request, err error) {
	raw := &link{Conn: conn, in: bufio.NewReader(conn)}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"tds/8.0"}}
	first, err := raw.in.Peek(1)
	if err != nil {
		return nil, login, err
	}
	stream = raw
	strict := first[0] == 0x16 // a TLS record
	if strict {
		stream = tls.Server(raw, config)
	}
	prelogin, err := readRequest(stream)
	if err != nil || prelogin.kind != packetPrelogin {
		return nil, login, errors.Join(errProtocol, err)
	}
	mode := requestedEncryption(prelogin.body)
	options := []byte{0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF, 16, 0, 0x03, 0xE8, 0, 0, mode} // VERSION, ENCRYPTION
	if _, err := stream.Write(appendPacket(nil, packetReply, statusLast, options)); err != nil {
		return nil, login, err
	}
	loginStream := stream
	if !strict && mode != encryptNever {
		config.MaxVersion = tls.VersionTLS12
		secure := tls.Server(raw, config)
		raw.framed = true
		if err := secure.Handshake(); err != nil {
			return nil, login, err
		}
		raw.framed = false
		if loginStream = secure; mode != encryptLoginOnly {
			stream = secure
		}
	}
	login, err = readRequest(loginStream)
	if err == nil && login.kind != packetLogin {
		err = errProtocol
	}
	return stream, login, err
}

func requestedEncryption(prelogin []byte) byte {
	for option := prelogin; len(option) >= 5 && option[0] != 0xFF; option = option[5:] {
		at := int(binary.BigEndian.Uint16(option[1:]))
		if option[0] == 1 && at < len(prelogin) {
			if mode := prelogin[at]; mode == encryptLoginOnly || mode == encryptNever {
				return mode
			}
			return encryptOn
		}
	}
	return encryptNever
}

// selfSigned makes the fallback certificate that a server without one presents.
func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "SSL_Self_Signed_Fallback"},
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().AddDate(30, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
