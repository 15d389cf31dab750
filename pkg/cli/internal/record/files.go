package record

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// files are the two outputs, which this run has created.
type files struct{ nodes, jobs string }

// claimFiles creates both files empty, so that neither an earlier recording nor one that runs beside this is overwritten.
func claimFiles(nodes, jobs string) (*files, error) {
	if filepath.Clean(nodes) == filepath.Clean(jobs) {
		return nil, fmt.Errorf("--nodes and --jobs both name %q", nodes)
	}
	if err := claim(nodes, "--nodes"); err != nil {
		return nil, err
	}
	if err := claim(jobs, "--jobs"); err != nil {
		return nil, errors.Join(err, os.Remove(nodes))
	}
	return &files{nodes, jobs}, nil
}

func claim(path, flag string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is left as it is; move it, or name another file with %s", path, flag)
	} else if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return file.Close()
}

// releaseUnused removes the files that were never written, which would stand in the way of the next try.
func (f *files) releaseUnused() {
	for _, path := range []string{f.nodes, f.jobs} {
		if info, err := os.Stat(path); err == nil && info.Size() == 0 {
			_ = os.Remove(path) // The next try names it, if it stays.
		}
	}
}

func (f *files) save(t *tables) error {
	var nodes, jobs bytes.Buffer
	if err := errors.Join(trace.WriteNodes(&nodes, t.fleet), trace.WriteJobs(&jobs, t.jobs)); err != nil {
		return err
	}
	return errors.Join(replace(f.nodes, nodes.Bytes()), replace(f.jobs, jobs.Bytes()))
}

// replace leaves a whole table at the path, whenever the process or the machine stops.
func replace(path string, table []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(table)
	if info, missing := os.Stat(path); missing == nil {
		err = errors.Join(err, draft.Chmod(info.Mode().Perm()))
	}
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
