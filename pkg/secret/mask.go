package secret

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/problem"
)

const (
	// Stars stand for a password in what is stored or shown.
	Stars = "*****"
	// Hiding a shorter password in a message would garble it, and so spell the password out.
	shortestScrubbed = 4
)

var (
	scheme = regexp.MustCompile(`^\s*(?:jdbc:)?[\w+]+://`)
	// parameter ends where a password starts, in a URL's query or a key=value string.
	parameter = regexp.MustCompile(`(?i)(?:password|pwd|secret|token|authMechanismProperties)\s*=\s*`)
	// wholeValue is a parameter's value that is a reference and no more.
	wholeValue = regexp.MustCompile(`^\$\{BRAID_SECRET_\w+\}(?:$|[&; ])`)
	port       = regexp.MustCompile(`^(?:\d*|\$\{BRAID_SECRET_\w+\})(?:$|[/,?;])`)
	// queryValue is a parameter of a URL whose value may well have an @, as a user's name may.
	queryValue = regexp.MustCompile(`(?i)[?&][\w +%]*(?:user|id|name|password|pwd|spn|properties)=[^&]*`)
)

// span is the bytes of a text from start up to end.
type span struct{ start, end int }

// passwords returns, in order, the parts of a URL that may be a password. The URL
// may be malformed, so they err on the side of hiding too much, and may overlap.
func passwords(url string) (found []span) {
	if s := userPassword(url); s.end > s.start && !isReference(url[s.start:s.end]) {
		found = append(found, s)
	}
	for _, m := range parameter.FindAllStringIndex(url, -1) {
		if value := url[m[1]:]; value != "" && !wholeValue.MatchString(value) {
			found = append(found, span{m[1], len(url)})
			break
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	return found
}

// userPassword finds the password of user:password@host, even if the scheme or the @ was left out.
func userPassword(url string) span {
	from := len(scheme.FindString(url))
	user, rest, found := strings.Cut(url[from:], ":")
	start := len(url) - len(rest)
	switch at := strings.LastIndexByte(rest, '@'); {
	case at >= 0:
		return span{start, start + at}
	case found && !strings.ContainsAny(user, "@/?[=") && !port.MatchString(rest):
		return span{start, len(url)}
	}
	return span{}
}

// mask returns a URL with stars for each password.
func mask(url string) string {
	var shown strings.Builder
	done := 0
	for _, s := range passwords(url) {
		if s.start > done {
			shown.WriteString(url[done:s.start] + Stars)
		}
		done = max(done, s.end)
	}
	return shown.String() + url[done:]
}

// spills reports whether a URL has an @ after the place where drivers take its host to
// end. They would take pieces of its password for a host or a database, and quote those.
func spills(url string) bool {
	from := len(scheme.FindString(url))
	end := strings.IndexAny(url[from:], "/?#")
	return from > 0 && end >= 0 && strings.Contains(url[from:from+end], ":") &&
		strings.Contains(queryValue.ReplaceAllString(url[from+end:], ""), "@")
}

// Scrub returns text without the URL, or any password in it. Drivers quote both in their errors.
func Scrub(text, openedURL string) string {
	if openedURL == "" {
		return text
	}
	text = strings.ReplaceAll(text, openedURL, mask(openedURL))
	for _, s := range passwords(openedURL) {
		if password := openedURL[s.start:s.end]; len(password) >= shortestScrubbed {
			text = strings.NewReplacer(":"+password+"@", ":"+Stars+"@", "="+password, "="+Stars).Replace(text)
		}
	}
	return text
}

// ScrubError is Scrub for an error, which may be nil. Problems stay problems.
func ScrubError(err error, openedURL string) error {
	if err == nil {
		return nil
	}
	if problem.As(err) == nil {
		if text := Scrub(err.Error(), openedURL); text != err.Error() {
			return errors.New(text)
		}
		return err
	}
	var clean problem.List
	for _, p := range problem.All(err, "") {
		clean = append(clean, &problem.Error{Code: p.Code, What: Scrub(p.What, openedURL), Fix: Scrub(p.Fix, openedURL), Place: p.Place})
	}
	return clean
}
