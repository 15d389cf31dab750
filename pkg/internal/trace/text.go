package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-scheduler/muster/pkg/internal/bounded"
)

// load gives the file at a path to its reader.
func load[T any](path string, read func(file string, in io.Reader) (T, error)) (contents T, err error) {
	in, err := os.Open(path)
	if err != nil {
		return contents, err
	}
	defer in.Close()
	return read(path, in)
}

// textLimits are those of one kind of file.
type textLimits struct {
	maxBytes int
	// jsonStart is the character with which the file starts if it is JSON, which may be all on one line.
	// It is empty for a kind that is never JSON.
	jsonStart string
}

var errLongLine = fmt.Errorf("longer than the limit of %d MiB for one line", MaxLineBytes>>20)

// readText returns a file's text, with every line ended by "\n".
func readText(file string, in io.Reader, limits textLimits) (string, error) {
	input, err := bounded.Open(in, limits.maxBytes)
	if err != nil {
		return "", &Error{File: file, Err: err}
	}
	defer input.Close()
	collected := lineCollector{jsonStart: limits.jsonStart}
	collected.text.Grow(input.Size)
	_, err = io.Copy(&collected, transform.NewReader(input, unicode.BOMOverride(encoding.UTF8Validator)))
	text := strings.ReplaceAll(strings.ReplaceAll(collected.text.String(), "\r\n", "\n"), "\r", "\n")
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return "", &Error{File: file, Line: 1 + strings.Count(text, "\n"), Err: errors.New(`not UTF-8 text; save the file as "CSV UTF-8"`)}
	case errors.Is(err, errLongLine):
		return "", &Error{File: file, Line: 1 + strings.Count(text, "\n"), Err: err}
	case err != nil:
		return "", &Error{File: file, Err: err}
	}
	return text, nil
}

// lineCollector keeps what is written to it, and fails as soon as a line is too long.
// Each write must be shorter than MaxLineBytes, as those of io.Copy are.
type lineCollector struct {
	text      strings.Builder
	jsonStart string
	lineStart int
	isJSON    bool
}

func (c *lineCollector) Write(chunk []byte) (int, error) {
	restOfLine := bytes.IndexAny(chunk, "\r\n")
	if restOfLine < 0 {
		restOfLine = len(chunk)
	}
	if !c.isJSON && c.text.Len()-c.lineStart+restOfLine > MaxLineBytes {
		c.isJSON = c.jsonStart != "" && strings.HasPrefix(strings.TrimSpace(c.text.String()), c.jsonStart)
		if !c.isJSON {
			return 0, errLongLine
		}
	}
	if restOfLine < len(chunk) {
		c.lineStart = c.text.Len() + bytes.LastIndexAny(chunk, "\r\n") + 1
	}
	return c.text.Write(chunk)
}
