// Package secret keeps passwords out of everything that is stored or shown.
//
// Invariant: a Connection holds no password in clear. Only Open gives one,
// and only to the service that is about to connect.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"braid/pkg/problem"
)

// Connection is a database's URL in the form that is safe to store.
type Connection struct {
	// URL may refer to ${BRAID_SECRET_*}. An inline password is replaced by stars.
	URL string `json:"url"`
	// Sealed is the URL as written, encrypted, if it had an inline password.
	Sealed []byte `json:"sealed,omitempty"`
}

var (
	reference = regexp.MustCompile(`\$\{([^}]*)\}`)
	allowed   = regexp.MustCompile(`^BRAID_SECRET_[A-Za-z0-9_]+$`)
)

// Env returns an environment variable, or else the contents of the file that
// NAME_FILE names, less any line ending.
func Env(name string) (string, error) {
	file := os.Getenv(name + "_FILE")
	if value := os.Getenv(name); value != "" || file == "" {
		return value, nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", problem.New("secret.unreadable", "%s_FILE: %v", name, err).WithFix("name a file that this service can read")
	}
	return strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n"), nil
}

// Key is the deployment key. It may be empty if no password is written inline.
type Key string

// Seal makes a URL, as the user wrote it, safe to store. The same URL always gives the same result.
func (k Key) Seal(written string) (Connection, error) {
	shown := mask(written)
	for _, m := range reference.FindAllStringSubmatch(shown, -1) {
		if !allowed.MatchString(m[1]) {
			return Connection{}, problem.New("secret.name", "%s cannot be used: only ${BRAID_SECRET_*} variables are read", m[0]).
				WithFix("name it ${BRAID_SECRET_%s} and set that for the service that connects", strings.ToUpper(m[1]))
		}
	}
	if shown == written {
		return Connection{URL: written}, nil
	}
	aead, err := k.cipher()
	if err != nil {
		return Connection{}, err
	}
	nonce := k.derive("nonce " + written)[:aead.NonceSize()]
	return Connection{URL: shown, Sealed: aead.Seal(nonce, nonce, []byte(written), nil)}, nil
}

func isReference(s string) bool {
	m := reference.FindStringSubmatch(s)
	return m != nil && m[0] == s && allowed.MatchString(m[1])
}

// Open returns the URL to connect with. A variable that stands for only a
// part of a URL is escaped, so a password may hold any character.
func (k Key) Open(c Connection) (string, error) {
	written := c.URL
	if len(c.Sealed) > 0 {
		aead, err := k.cipher()
		if err != nil {
			return "", err
		}
		n := min(aead.NonceSize(), len(c.Sealed))
		plain, err := aead.Open(nil, append(make([]byte, aead.NonceSize()-n), c.Sealed[:n]...), c.Sealed[n:], nil)
		if err != nil {
			return "", problem.New("secret.wrong_key", "the password in %s was encrypted under another deployment key", c.URL).
				WithFix("give every service the same BRAID_KEY, or apply the pipeline again")
		}
		written = string(plain)
	}
	opened, err := expand(written)
	if err == nil && spills(opened) {
		return "", problem.New("secret.url", "it is not clear where the password ends in %s", c.URL).
			WithFix("percent-encode the password, and any @ after the host: %%40 for @, %%2F for /, %%3F for ?, %%23 for #")
	}
	return opened, err
}

func expand(written string) (string, error) {
	var out strings.Builder
	done := 0
	for _, m := range reference.FindAllStringSubmatchIndex(written, -1) {
		name, before, after := written[m[2]:m[3]], written[:m[0]], written[m[1]:]
		if !allowed.MatchString(name) {
			continue
		}
		value, err := Env(name)
		if err != nil {
			return "", err
		}
		if value == "" {
			return "", problem.New("secret.unset", "%s is not set for the service that connects", name).
				WithFix("set %s or %[1]s_FILE in that service's environment and restart it", name)
		}
		if strings.Contains(before, "://") && (strings.Contains(after, "@") || strings.HasSuffix(before, "=")) {
			value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		}
		out.WriteString(written[done:m[0]] + value)
		done = m[1]
	}
	return out.String() + written[done:], nil
}

func (k Key) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(k))
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

func (k Key) cipher() (cipher.AEAD, error) {
	if k == "" {
		return nil, problem.New("secret.no_key", "a URL has a password written inline, but this service has no deployment key to protect it").
			WithFix("give every service the same long random BRAID_KEY, or write the password as ${BRAID_SECRET_NAME}")
	}
	block, err := aes.NewCipher(k.derive("connections"))
	if err != nil {
		return nil, fmt.Errorf("make cipher: %w", err)
	}
	return cipher.NewGCM(block)
}
