package dropin

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sqlImport turns the orders walkthrough into a pipeline file, which must give the same documents.
func sqlImport(u sqlUser) {
	prefix := u.d.Name + "imported-"
	o := sqlNewOrders(u, prefix)
	var settings map[string]string
	require.NoError(u, json.Unmarshal([]byte(o.connectors["pgproductscdc"]), &settings))
	properties := "\ufeff# Products\r\n"
	for name, value := range settings {
		properties += name + " = " + value + "\r\n"
	}
	var imported struct {
		File           string `json:"pipeline_file"`
		Notes, Secrets []string
	}
	require.NoError(u, json.Unmarshal([]byte(u.must("", "import", "--json", "--name", u.d.Name,
		u.file("crm.json", o.connectors["mssqlcrmcdc"]), u.file("store.properties", properties),
		u.file("sink.json", `{"name": "mongocdcsink", "config": `+o.connectors["mongocdcsink"]+"}"),
		u.file("orders.sql", strings.ReplaceAll(u.session(o.script+"SELECT * FROM orders EMIT CHANGES;\nexit\n"), u.d.Name, prefix)),
	)), &imported))
	notes := strings.Join(imported.Notes, "\n")
	assert.Regexp(u, `orders.sql:11:1: CUSTOMERS_ORDERS is a stream join of table mssqlcrmcdc.dbo.Orders with mssqlcrmcdc.dbo.Customers.* a table view is more right`, notes)
	assert.Contains(u, notes, "CUSTOMERS_ORDERS_COMPLETE is a stream join of table mssqlcrmcdc.dbo.Orders with pgproductscdc.public.products")

	// The deployment is running already, so the passwords go back in where its environment would have them.
	text := imported.File
	for connector, address := range map[string]string{"MSSQLCRMCDC": o.crm.URL, "PGPRODUCTSCDC": o.store.URL, "MONGOCDCSINK": o.target.URL} {
		parsed, err := url.Parse(address)
		require.NoError(u, err)
		if password, has := parsed.User.Password(); has {
			variable := "BRAID_SECRET_" + connector + "_PASSWORD"
			assert.NotContains(u, imported.File+notes, password)
			assert.Contains(u, imported.Secrets, variable)
			text = strings.ReplaceAll(text, "${"+variable+"}", url.QueryEscape(password))
		}
	}
	assert.Contains(u, u.must(text, "check", "-f", "-"), "no problems")
	u.must(text, "apply", "-f", "-")
	o.check(u, u.d.Name)
	assert.Contains(u, u.must(text, "apply", "-f", "-"), "unchanged")
	assert.Contains(u, u.braid("", "verify", u.d.Name).Output(), "CUSTOMERS_ORDERS_COMPLETE")

	refused := u.braid("", "import", u.file("bad.json", "{\n  \"connector.class\": \"com.example.Unknown\"\n}"), u.file("bad.sql", "\nCREATE STREAM a AS SELECT * FROM b;"))
	assert.Equal(u, 1, refused.Code)
	assert.Contains(u, refused.Stderr, "bad.json:2:3: ")
	assert.Contains(u, refused.Stderr, "bad.sql:2:34: there is no stream or table B")
}
