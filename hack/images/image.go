package main

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// component is a binary that has an image of its name.
type component struct{ binary, user string }

var components = []component{
	{"muster-scheduler", "65532:65532"},
	// Only root may open the kubelet's socket.
	{"muster-agent", "0:0"},
}

func (c component) String() string { return c.binary }

const (
	libraryFolder = "/lib"
	binaryFolder  = "/usr/local/bin"
)

// build returns the image for each toolchain's architecture. It holds no time, so the same files give the same digest.
func (c component) build(ctx context.Context, source string, toolchains []toolchain, log io.Writer) (v1.ImageIndex, error) {
	license, err := os.ReadFile(filepath.Join(source, "LICENSE"))
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, t := range toolchains {
		fmt.Fprintf(log, "Compiling %s for %s\n", c, t.name)
		binary, err := t.compile(ctx, source, c.binary, log)
		if err != nil {
			return nil, err
		}
		// NVIDIA's runtime runs ldconfig in the container, which fails without this folder.
		base := files{"/etc/ld.so.conf.d/": nil}
		maps.Copy(base, t.glibc)
		config := c.config(t.architecture)
		image, err := assemble(config, base, files{config.Config.Entrypoint[0]: binary, "/usr/share/doc/muster/LICENSE": license})
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

func (c component) config(a architecture) *v1.ConfigFile {
	// A runtime mounts the driver's library in one of the last three, and may not list it in a cache that the image lacks.
	search := []string{libraryFolder, "/usr/lib/" + a.triplet, "/usr/lib64", "/usr/local/nvidia/lib64"}
	return &v1.ConfigFile{
		OS: "linux", Architecture: a.name, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{path.Join(binaryFolder, c.binary)},
			User:       c.user,
			Env:        []string{"PATH=" + binaryFolder, "LD_LIBRARY_PATH=" + strings.Join(search, ":")},
			Labels:     map[string]string{"org.opencontainers.image.title": c.binary, "org.opencontainers.image.source": "https://github.com/muster-scheduler/muster"},
		},
	}
}

func assemble(config *v1.ConfigFile, layers ...files) (v1.Image, error) {
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), config)
	if err != nil {
		return nil, err
	}
	for _, f := range layers {
		layer, err := f.layer()
		if err != nil {
			return nil, err
		}
		image, err = mutate.AppendLayers(image, layer)
		if err != nil {
			return nil, err
		}
	}
	return image, nil
}

// files are contents by absolute path. A folder's path ends in a slash.
type files map[string][]byte

// layer gives root the files and the folders above them, and lets anyone read them.
func (f files) layer() (v1.Layer, error) {
	all := maps.Clone(f)
	for name := range f {
		for folder := path.Dir(name); folder != "/"; folder = path.Dir(folder) {
			all[folder+"/"] = nil
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		// The writer takes a name that ends in a slash for a folder.
		if err := w.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(all[name]))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(all[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
