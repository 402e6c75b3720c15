package dropin

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
)

// sqlTerminal is `braid sql` on a pseudo-terminal.
type sqlTerminal struct {
	sqlUser
	cmd    *exec.Cmd
	keys   *os.File
	screen *bufio.Reader
}

func (u sqlUser) terminal() sqlTerminal {
	u.Helper()
	// Reading the screen ends with the process, and so has this deadline too.
	ctx, cancel := context.WithTimeout(u.Context(), 2*harness.Patience)
	cmd := u.d.Command(ctx, "sql")
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	u.Cleanup(func() { cancel(); _ = cmd.Wait(); _ = keys.Close() })
	require.NoError(u, err)
	t := sqlTerminal{u, cmd, keys, bufio.NewReader(keys)}
	t.press("", "Ctrl-D leaves", "ksql> ")
	return t
}

// press types some keys, and reads the screen until it has shown each text in turn.
func (t sqlTerminal) press(keys string, shows ...string) {
	t.Helper()
	_, err := t.keys.WriteString(keys)
	require.NoError(t, err)
	var shown []byte
	for _, text := range shows {
		for from := len(shown); !bytes.HasSuffix(shown[from:], []byte(text)); {
			b, err := t.screen.ReadByte()
			require.NoError(t, err, "after %q the screen lacks %q:\n%s", keys, text, shown)
			shown = append(shown, b)
		}
	}
}

func sqlPrompt(u sqlUser) {
	const ctrlC, ctrlD, up, backspace = "\x03", "\x04", "\x1b[A", "\x7f"
	const ready, more = "ksql> ", "   -> "
	t := u.terminal()
	t.press("CREATE STREAM notes (id INT KEY,\r", more)
	t.press("\ttext\tSTRING) -- not yet;\r", more)
	t.press(u.own("WITH (KAFKA_TOPIC='notes', VALUE_FORMAT='JSON', PARTITIONS=1);\r"), "Created stream NOTES", ready)

	// A mistake's place counts from its statement, and the prompt goes on.
	t.press("SELECT id\r", more)
	t.press("FROM nots;\r", "2:6: there is no stream or table NOTS", `did you mean "NOTES"`, ready)
	t.press("DROP STREAM\r", more)
	t.press("notes;"+ctrlC, ready)

	// Pasted lines arrive while earlier ones run.
	t.press("SET 'auto.offset.reset' = 'earliest';\rINSERT INTO notes\rVALUES (1, 'thé;x"+backspace+" 茶');\rDESCRIBE notes;\r",
		"Set auto.offset.reset", "TEXT  | STRING", ready)
	const query = "SELECT * FROM notes EMIT CHANGES;\r"
	t.press(query, "1  | thé; 茶\r\n")
	u.run("INSERT INTO notes VALUES (2, 'later');")
	t.press("", "2  | later\r\n")
	t.press(ctrlC, "Interrupted.", ready)
	t.press(up+"\r", "2  | later\r\n")
	t.press(ctrlC, "Interrupted.", ready)
	t.press("exit\r", "exit\r\n")
	assert.NoError(u, t.cmd.Wait())

	for _, keys := range []string{ctrlD, "EXIT;\r"} {
		t = u.terminal()
		t.press(keys, "\r\n")
		assert.NoError(u, t.cmd.Wait(), "%q", keys)
	}
}
