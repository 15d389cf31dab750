package nvmlstub

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

//go:embed c/nvml.c
var source []byte

//go:embed c/deviceplugin.c
var forDevicePlugin []byte

var headers = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml").Output()
	if err != nil {
		return "", fmt.Errorf("finding nvml.h: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "pkg", "nvml"), nil
})

// libraries keeps what has been compiled, by the symbols that it lacks.
var libraries sync.Map

func build(path string, without []string) error {
	key := strings.Join(without, " ")
	if library, ok := libraries.Load(key); ok {
		return os.WriteFile(path, library.([]byte), 0o755)
	}
	include, err := headers()
	if err != nil {
		return err
	}
	args := []string{"-shared", "-fPIC", "-pthread", "-Wall", "-I", include, "-o", path}
	for _, symbol := range without {
		if !slices.Contains(Functions(), symbol) {
			return fmt.Errorf("the stub has no function %s to leave out", symbol)
		}
		args = append(args, fmt.Sprintf("-D%s=without_%[1]s", symbol))
	}
	cc := exec.Command(cmp.Or(os.Getenv("CC"), "cc"), append(args, "-x", "c", "-")...)
	cc.Stdin = bytes.NewReader(slices.Concat(source, forDevicePlugin))
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the stub: %w\n%s", err, out)
	}
	library, err := os.ReadFile(path)
	if err == nil {
		libraries.Store(key, library)
	}
	return err
}

// Functions lists those of the library that the agent calls.
func Functions() (names []string) {
	for _, match := range regexp.MustCompile(`(?m)^(?:nvmlReturn_t |const char \*)(nvml\w+)\(`).FindAllSubmatch(source, -1) {
		names = append(names, string(match[1]))
	}
	return names
}
