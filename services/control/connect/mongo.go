package connect

import (
	"regexp"
	"strings"
)

const idField = "_id"

var (
	mongoTLSRule = rule{names: "connection.ssl.truststore connection.ssl.keystore", fix: "give PEM files in connection.uri, as tlsCAFile and tlsCertificateKeyFile"}

	spaceInOptions = regexp.MustCompile(`\s*&\s*`)
)

func (t *translator) mongoURL() string {
	url := t.required("connection.uri")
	if url != "" && !strings.HasPrefix(url, "mongodb://") && !strings.HasPrefix(url, "mongodb+srv://") && !reference.MatchString(url) {
		t.report("connection.uri", "connection.uri is not a MongoDB URL", "write it as mongodb://USER:PASSWORD@HOST:27017/?replicaSet=NAME")
	}
	return spaceInOptions.ReplaceAllString(url, "&")
}
