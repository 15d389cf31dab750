// Package capture reads text that a user saved from a terminal or an editor, and places errors in it.
package capture

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/textfile"
)

// nvidia-smi underlines its header even in a pipe. Pasting drops the escape character, or shows it as another.
var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|(\^\[|␛|\x{fffd})?\[[0-9]+m`)

// Line is a line that is not blank. The first of a file has the number 1.
type Line struct {
	Number int
	Text   string
}

// Lines drops terminal codes. Bytes that are not UTF-8 pass, since a tool's output is ASCII whatever the prompt above it is.
func Lines(in io.Reader, maxBytes int) ([]Line, error) {
	saved, err := textfile.Read(in, maxBytes)
	if err != nil {
		return nil, err
	}
	var lines []Line
	number := 0
	for text := range strings.SplitSeq(terminalCodes.ReplaceAllString(saved, ""), "\n") {
		number++
		if strings.TrimSpace(text) != "" {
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
