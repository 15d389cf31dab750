// Package textfile turns a user's file or pipe into text. Every reader of users' files starts here.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of an input of at most maxBytes, which is a whole number of MiB. Every line end becomes "\n".
// The input is UTF-8, or UTF-16 with a byte-order mark. Bytes that are not UTF-8 pass unchanged, for the caller to judge.
func Read(in io.Reader, maxBytes int) (string, error) {
	input, err := measure(in, maxBytes)
	if err != nil {
		return "", err
	}
	defer input.close()
	var text strings.Builder
	text.Grow(input.size)
	if _, err := io.Copy(&text, transform.NewReader(input, unicode.BOMOverride(transform.Nop))); err != nil {
		return "", err
	}
	return strings.ReplaceAll(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\r", "\n"), nil
}

// ReadFile is Read for the file at a path, which its errors name.
func ReadFile(path string, maxBytes int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := Read(file, maxBytes)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
