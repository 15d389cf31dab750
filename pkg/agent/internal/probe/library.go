package probe

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// symbol is a function of the library. Where go-nvml chooses among versions of one it takes the newest that is there,
// so that is the one to name.
type symbol string

// essentials are called unguarded. go-nvml calls nvmlErrorString to print any error.
var essentials = []symbol{
	"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString", "nvmlSystemGetDriverVersion",
	"nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID",
}

// library is NVML, loaded for good: the process's bindings to it cannot be undone.
type library struct {
	nvml.Interface
	file        *dl.DynamicLibrary
	initialized bool
	// origin is nil unless it was found among the node's own files.
	origin *hostFile
}

var errNoLibrary = errors.New("NVML cannot be loaded")

// load takes a path, or a file's name. For a name it first asks the loader, which finds what a container runtime has mounted.
func load(name string, host Host) (*library, error) {
	l, loaderErr := open(name)
	if loaderErr == nil || filepath.Base(name) != name {
		return l, loaderErr
	}
	found, err := host.find(name, libraryFolders...)
	if err != nil {
		return nil, fmt.Errorf("%w, and %w", loaderErr, err)
	}
	l, err = open(found.path)
	if err != nil {
		return nil, err
	}
	l.origin = &found
	return l, nil
}

// replaced reports whether a search of the node would now find another file.
func (l *library) replaced(name string, host Host) bool {
	if l.origin == nil {
		return false
	}
	found, err := host.find(name, libraryFolders...)
	return err == nil && !found.same(*l.origin)
}

// open opens the file itself because go-nvml drops the loader's message, and calls into whatever it has opened.
func open(path string) (*library, error) {
	l := &library{Interface: nvml.New(nvml.WithLibraryPath(path)), file: dl.New(path, dl.RTLD_LAZY)}
	if err := l.file.Open(); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoLibrary, err)
	}
	if err := l.lacks(essentials...); err != nil {
		return nil, errors.Join(fmt.Errorf("%s cannot be used: %w", path, err), l.file.Close())
	}
	return l, nil
}

// missing is a function that an old driver lacks. To call it would end the process.
type missing symbol

func (m missing) Error() string { return "the library lacks " + string(m) }

func (l *library) lacks(symbols ...symbol) error {
	for _, s := range symbols {
		if l.file.Lookup(string(s)) != nil {
			return missing(s)
		}
	}
	return nil
}

// enumeration is what the driver says of the whole node.
type enumeration struct {
	driver string
	gpus   int
	err    error
}

func (l *library) enumerate() enumeration {
	if !l.initialized {
		if ret := l.Init(); ret != nvml.SUCCESS {
			return enumeration{err: fmt.Errorf("NVML cannot start: %w", ret)}
		}
		l.initialized = true
	}
	driver, ret := l.SystemGetDriverVersion()
	gpus := 0
	if ret == nvml.SUCCESS {
		gpus, ret = l.DeviceGetCount()
	}
	if ret != nvml.SUCCESS {
		return enumeration{err: fmt.Errorf("NVML cannot count the GPUs: %w", ret)}
	}
	return enumeration{driver: driver, gpus: gpus}
}

// shutDown needs every call on the devices to have returned. It returns the Xids that they had yet to report.
func (l *library) shutDown(devices []*device) (unread []xidReport) {
	for _, d := range devices {
		unread = append(unread, d.drainXids()...)
		d.release()
	}
	if l.initialized {
		_ = l.Shutdown()
		l.initialized = false
	}
	return unread
}
