package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// inMemoryBytes is how much of a pipe is kept in memory. A longer one goes to a temporary file until its size is known.
const inMemoryBytes = 4 << 20

// measured is a file's or a pipe's content, known to be within a limit.
type measured struct {
	io.Reader
	// size is the most bytes that the reader gives.
	size      int
	temporary *os.File
}

// close frees the temporary file, if there is one. It leaves the source open.
func (m *measured) close() {
	if m.temporary != nil {
		m.temporary.Close()
	}
}

// measure refuses an input past the limit without holding it in memory. It reads nothing of a regular file, and of
// anything else at most one byte past the limit.
func measure(in io.Reader, maxBytes int) (*measured, error) {
	size := regularSize(in)
	if size > int64(maxBytes) {
		return nil, tooLarge(maxBytes)
	}
	if size > 0 {
		return &measured{Reader: io.LimitReader(in, size), size: int(size)}, nil
	}
	in = io.LimitReader(in, int64(maxBytes)+1)
	head, err := io.ReadAll(io.LimitReader(in, inMemoryBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(head) > maxBytes:
		return nil, tooLarge(maxBytes)
	case len(head) <= inMemoryBytes:
		return &measured{Reader: bytes.NewReader(head), size: len(head)}, nil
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

func spool(in io.Reader, maxBytes int) (*measured, error) {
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
	return &measured{Reader: io.NewSectionReader(file, 0, size), size: int(size), temporary: file}, nil
}

func inMemory(in io.Reader, maxBytes int) (*measured, error) {
	all, err := io.ReadAll(in)
	switch {
	case err != nil:
		return nil, err
	case len(all) > maxBytes:
		return nil, tooLarge(maxBytes)
	}
	return &measured{Reader: bytes.NewReader(all), size: len(all)}, nil
}

func tooLarge(maxBytes int) error { return fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20) }
