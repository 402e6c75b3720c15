package fn

import (
	"net/url"
	"strconv"
	"strings"

	"braid/pkg/row"
)

// asJavaEscapes has the two characters on which Go's and Java's encodings of forms differ.
var asJavaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

func (l library) addURLs() {
	const str = row.Text
	l.add("URL_ENCODE_PARAM", takes(str), gives(String, func(a row.Row) row.Value {
		return text(asJavaEscapes.Replace(url.QueryEscape(a[0].Str())))
	}))
	l.add("URL_DECODE_PARAM", takes(str), gives(String, func(a row.Row) row.Value { return unescaped(url.QueryUnescape(a[0].Str())) }))
	for name, part := range map[string]func(*url.URL) string{
		"URL_EXTRACT_PROTOCOL": func(u *url.URL) string { return u.Scheme },
		"URL_EXTRACT_HOST":     func(u *url.URL) string { return strings.TrimSuffix(u.Host, ":"+u.Port()) },
		"URL_EXTRACT_QUERY":    func(u *url.URL) string { return u.RawQuery },
		"URL_EXTRACT_FRAGMENT": (*url.URL).EscapedFragment,
	} {
		l.add(name, takes(str), ofURL(String, func(u *url.URL, _ row.Row) row.Value {
			if part(u) == "" {
				return row.Value{}
			}
			return unescaped(url.PathUnescape(part(u)))
		}))
	}
	l.add("URL_EXTRACT_PATH", takes(str), ofURL(String, func(u *url.URL, _ row.Row) row.Value { return unescaped(u.Path, nil) }))
	l.add("URL_EXTRACT_PORT", takes(str), ofURL(Int, func(u *url.URL, _ row.Row) row.Value {
		if port, err := strconv.ParseInt(u.Port(), 10, 32); err == nil {
			return integer(row.Int32, port)
		}
		return row.Value{}
	}))
	l.add("URL_EXTRACT_PARAMETER", takes(str, str), ofURL(String, func(u *url.URL, a row.Row) row.Value {
		for pair := range strings.SplitSeq(u.RawQuery, "&") {
			if name, value, has := strings.Cut(pair, "="); has && unescaped(url.PathUnescape(name)) == text(a[1].Str()) {
				return unescaped(url.PathUnescape(value))
			}
		}
		return row.Value{}
	}))
}

// ofURL builds a function that is NULL unless its first argument is a URL.
func ofURL(t row.Type, f func(u *url.URL, a row.Row) row.Value) builder {
	return gives(t, func(a row.Row) row.Value {
		u, err := url.Parse(a[0].Str())
		if err != nil || strings.Contains(a[0].Str(), " ") {
			return row.Value{}
		}
		return f(u, a)
	})
}

func unescaped(s string, err error) row.Value {
	if err != nil {
		return row.Value{}
	}
	return text(strings.ToValidUTF8(s, "\uFFFD"))
}
