package starrocks

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"braid/pkg/problem"
	"braid/pkg/row"
)

func TestRedirects(t *testing.T) {
	const clear = "ssl-mode=DISABLED&"
	for _, c := range []struct{ options, to, want string }{
		{clear, "http://u:secret@FE.example:8040/a", "http://FE.example:8040/a"},
		{clear, "http://be.example:8040/a", ""},
		{clear, "http://127.0.0.1:8040/a", ""},
		{clear, "http://fe.example@other.example/a", ""},
		{clear, "ftp://fe.example/a", ""},
		{clear + "backends=be1,be2:8040", "http://be2:8040/a", "http://be2:8040/a"},
		{clear + "backends=be1,be2:8040", "http://be2:80/a", ""},
		{clear + "backends=*.sr.example", "http://be.sr.example/a", "http://be.sr.example/a"},
		{clear + "backends=*.sr.example", "http://notsr.example/a", ""},
		{clear + "backends=192.0.2.0/25", "http://192.0.2.7/a", "http://192.0.2.7/a"},
		{clear + "backends=192.0.2.0/25", "http://192.0.2.200/a", ""},
		{"", "http://fe.example:8040/a", ""},
		{"", "https://fe.example:8040/a", "https://fe.example:8040/a"},
		{"load-via=proxy:443", "http://127.0.0.1:8040/a", "https://proxy:443/a"},
	} {
		a, err := parseAddress("starrocks://u:secret@fe.example/db?" + c.options)
		if err != nil {
			t.Fatal(err)
		}
		to, _ := url.Parse(c.to)
		if next, err := a.follow(to); (err != nil) != (c.want == "") || err == nil && next.String() != c.want {
			t.Errorf("with %q, %s leads to %v: %v", c.options, c.to, next, err)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for _, rest := range []string{"", "/db?httpport=1", "/db?http-port=x", "/db?backends=*", "/db?load-via=be", "/db?replication-num=-1", "/db?ssl-mode=maybe", "/a%0Ab"} {
		_, err := parseAddress("starrocks://u:secret@fe" + rest)
		if p := problem.As(err); p == nil || p.Code != "starrocks.url" || strings.Contains(p.Error(), "secret") {
			t.Errorf("%q gives %v", rest, err)
		}
	}
}

func TestSuccessWithFilteredRowsIsNone(t *testing.T) {
	if err := (reply{Status: "Success", NumberFilteredRows: 1}).err("load", "Success"); !errors.Is(err, errRows) {
		t.Errorf("got %v", err)
	}
}

func TestConversions(t *testing.T) {
	for _, c := range []struct {
		kind           row.Kind
		text, to, want string
	}{
		{row.Text, "278", "INT", "278"},
		{row.Text, "27 8", "INT", ""},
		{row.Text, "", "INT", ""},
		{row.Decimal, "12.00", "tinyint", "12"},
		{row.Float64, "12.5", "int(11)", ""},
		{row.Int64, "-2147483648", "INT", "-2147483648"},
		{row.Int64, "2147483648", "INT", ""},
		{row.Decimal, "18446744073709551616", "BIGINT", ""},
		{row.Decimal, "18446744073709551616", "LARGEINT", `"18446744073709551616"`},
		{row.Int32, "7", "DECIMAL64(10, 2)", `"7.00"`},
		{row.Decimal, "NaN", "decimal(10,2)", ""},
		{row.Bool, "t", "TINYINT", "1"},
		{row.Int32, "2", "BOOLEAN", ""},
		{row.Float64, "1.87", "FLOAT", "1.87"},
		{row.Float64, "1.0000000001", "FLOAT", ""},
		{row.Int64, "9007199254740993", "DOUBLE", ""},
		{row.Float64, "NaN", "DOUBLE", ""},
		{row.Timestamp, "2024-02-29 00:00:00", "DATE", `"2024-02-29"`},
		{row.Timestamp, "2024-02-29 00:00:01", "DATE", ""},
		{row.Timestamp, "2024-02-29 00:00:00.0000001", "DATETIME", ""},
		{row.Timestamp, "infinity", "DATETIME", ""},
		{row.Date, "10000-01-01", "DATE", ""},
		{row.Text, "2024-02-29T12:00:00+08:00", "DATETIME", `"2024-02-29 04:00:00"`},
		{row.JSON, `{"a":1}`, "JSON", `{"a":1}`},
	} {
		from := row.Of(c.kind)
		v, err := row.Parse(&from, c.text)
		if err != nil {
			t.Fatal(err)
		}
		f := field{column: parseColumn("c", c.to), from: &from}
		if got, why := f.append(nil, v); (why != "") != (c.want == "") || why == "" && string(got) != c.want {
			t.Errorf("%s %q as %s gives %s %s, want %s", c.kind, c.text, c.to, got, why, c.want)
		}
	}
}
