// Package bounded reads files and pipes of a limited size. It refuses a larger one without holding it in memory.
package bounded

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// inMemoryBytes is how much of a pipe is kept in memory. A longer one goes to a temporary file until its size is known.
const inMemoryBytes = 4 << 20

// Input is a file's or a pipe's content, known to be within a limit. Closing it leaves its source open.
type Input struct {
	io.Reader
	// Size is the most bytes that the reader gives.
	Size int

	temporary *os.File
}

// Close frees the temporary file, if there is one.
func (i *Input) Close() error {
	if i.temporary == nil {
		return nil
	}
	return i.temporary.Close()
}

// Open measures the input against a limit, which is a whole number of MiB. It reads nothing of a regular file, and of
// anything else at most one byte past the limit.
func Open(in io.Reader, maxBytes int) (*Input, error) {
	size := regularSize(in)
	if size > int64(maxBytes) {
		return nil, tooLarge(maxBytes)
	}
	if size > 0 {
		return &Input{Reader: io.LimitReader(in, size), Size: int(size)}, nil
	}
	in = io.LimitReader(in, int64(maxBytes)+1)
	head, err := io.ReadAll(io.LimitReader(in, inMemoryBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(head) > maxBytes:
		return nil, tooLarge(maxBytes)
	case len(head) <= inMemoryBytes:
		return &Input{Reader: bytes.NewReader(head), Size: len(head)}, nil
	}
	return spool(io.MultiReader(bytes.NewReader(head), in), maxBytes)
}

// regularSize is 0 for all but a regular file, and for those of /proc.
func regularSize(in io.Reader) int64 {
	file, isFile := in.(*os.File)
	if !isFile {
		return 0
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

func spool(in io.Reader, maxBytes int) (*Input, error) {
	file, err := os.CreateTemp("", "muster-input-")
	if err != nil {
		// A container may have nowhere to write.
		return inMemory(in, maxBytes)
	}
	// With no name, the file goes away however the process ends.
	_ = os.Remove(file.Name())
	size, err := io.Copy(file, in)
	if err == nil && size > int64(maxBytes) {
		err = tooLarge(maxBytes)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Input{Reader: io.NewSectionReader(file, 0, size), Size: int(size), temporary: file}, nil
}

func inMemory(in io.Reader, maxBytes int) (*Input, error) {
	all, err := io.ReadAll(in)
	switch {
	case err != nil:
		return nil, err
	case len(all) > maxBytes:
		return nil, tooLarge(maxBytes)
	}
	return &Input{Reader: bytes.NewReader(all), Size: len(all)}, nil
}

func tooLarge(maxBytes int) error { return fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20) }

// ReadAll returns all of an input that is within the limit.
func ReadAll(in io.Reader, maxBytes int) ([]byte, error) {
	input, err := Open(in, maxBytes)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	all := bytes.NewBuffer(make([]byte, 0, input.Size+bytes.MinRead))
	_, err = all.ReadFrom(input)
	return all.Bytes(), err
}

// ReadFile is ReadAll for the file at a path, which its errors name.
func ReadFile(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	all, err := ReadAll(file, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return all, nil
}
