// Package capture reads text that a user saved from a terminal or an editor, and places errors in it.
package capture

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-scheduler/muster/pkg/internal/bounded"
)

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// nvidia-smi underlines its header even in a pipe. Pasting drops the escape character, or shows it as another.
	terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|(\^\[|␛|\x{fffd})?\[[0-9]+m`)
)

// Line is a line that is not blank. The first of a file has the number 1.
type Line struct {
	Number int
	Text   string
}

// Lines reads UTF-8, or UTF-16 with a byte-order mark.
func Lines(in io.Reader, maxBytes int) ([]Line, error) {
	data, err := bounded.ReadAll(in, maxBytes)
	if err != nil {
		return nil, err
	}
	// Bytes that are not UTF-8 pass, since a tool's output is ASCII whatever the prompt above it is.
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return nil, err
	}
	var lines []Line
	number := 0
	for text := range strings.SplitSeq(lineEnds.Replace(terminalCodes.ReplaceAllString(string(data), "")), "\n") {
		if number++; strings.TrimSpace(text) != "" {
			lines = append(lines, Line{number, text})
		}
	}
	return lines, nil
}

type fault struct {
	line  int
	cause string
}

func (f *fault) Error() string { return f.cause }

// Faultf returns an error that belongs to one line.
func Faultf(line int, format string, args ...any) error {
	return &fault{line, fmt.Sprintf(format, args...)}
}

// Locate puts the name of the file before an error, and its line if it has one.
func Locate(file string, err error) error {
	if f, ok := errors.AsType[*fault](err); ok {
		return fmt.Errorf("%s, line %d: %w", file, f.line, err)
	}
	return fmt.Errorf("%s: %w", file, err)
}
