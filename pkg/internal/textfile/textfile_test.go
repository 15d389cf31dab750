package textfile

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func endless() io.Reader { return rand.NewChaCha8([32]byte{}) }

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	for saved, want := range map[string]string{
		"":                                  "",
		"a":                                 "a",
		"é\nb\r\nc\rd\r\r\n":                "é\nb\nc\nd\n\n",
		"\ufeffé\r\n":                       "é\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00":      "é\n",
		"\xfe\xff\x00\xe9\x00\r\x00\n":      "é\n",
		"Latin-1 is not guessed: Z\xfcrich": "Latin-1 is not guessed: Z\xfcrich",
	} {
		if got, err := Read(strings.NewReader(saved), 1<<20); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", saved, got, err, want)
		}
	}
}

func TestALargeFileIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "large"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	err = file.Truncate(256<<20 + 1)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Read(file, 256<<20)
	read, _ := file.Seek(0, io.SeekCurrent)
	if fmt.Sprint(err) != "larger than the limit of 256 MiB" || read != 0 {
		t.Errorf("got %v after reading %d bytes", err, read)
	}
}

func TestAnEndlessPipeIsRefusedInLittleMemory(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Read(endless(), 64<<20)
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	if fmt.Sprint(err) != "larger than the limit of 64 MiB" || allocated > 32<<20 {
		t.Errorf("got %v after allocating %d MiB", err, allocated>>20)
	}
	left, err := os.ReadDir(folder)
	if err != nil || len(left) > 0 {
		t.Errorf("the temporary folder holds %v: %v", left, err)
	}
}

func TestAPipeIsReadWholeUpToTheLimit(t *testing.T) {
	writable := t.TempDir()
	for _, folder := range []string{writable, filepath.Join(writable, "missing")} {
		t.Setenv("TMPDIR", folder)
		for _, limit := range []int{1 << 20, inMemoryBytes, inMemoryBytes + 1<<20} {
			content, _ := io.ReadAll(io.LimitReader(endless(), int64(limit)+1))
			// A byte-order mark or a carriage return would not come back.
			content[0] = 'a'
			content = bytes.ReplaceAll(content, []byte("\r"), []byte(" "))
			got, err := Read(bytes.NewReader(content[:limit]), limit)
			if err != nil || got != string(content[:limit]) {
				t.Errorf("in %s, %d bytes came back as %d: %v", folder, limit, len(got), err)
			}
			_, err = Read(bytes.NewReader(content), limit)
			if err == nil {
				t.Errorf("in %s, one byte past %d is accepted", folder, limit)
			}
		}
	}
}
