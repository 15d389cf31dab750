package trace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/muster-scheduler/muster/pkg/internal/textfile"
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

// readText returns a file's text, which must be UTF-8 in lines of a bounded length.
func readText(file string, in io.Reader, limits textLimits) (string, error) {
	text, err := textfile.Read(in, limits.maxBytes)
	if err != nil {
		return "", &Error{File: file, Err: err}
	}
	isJSON := limits.jsonStart != "" && strings.HasPrefix(strings.TrimSpace(text), limits.jsonStart)
	number := 0
	for line := range strings.SplitSeq(text, "\n") {
		number++
		switch {
		case !utf8.ValidString(line):
			return "", &Error{File: file, Line: number, Err: errors.New(`not UTF-8 text; save the file as "CSV UTF-8"`)}
		case len(line) > MaxLineBytes && !isJSON:
			return "", &Error{File: file, Line: number, Err: fmt.Errorf("longer than the limit of %d MiB for one line", MaxLineBytes>>20)}
		}
	}
	return text, nil
}
