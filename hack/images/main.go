// Command images builds Muster's container images with no Docker daemon and no base image.
// It is a module of its own, so that Muster does not depend on a registry client.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

type options struct {
	source, repository, tag, layout string
	insecure                        bool
	components                      []component
	architectures                   []architecture
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// run prints each image's name and digest on out, and its progress on log.
func run(ctx context.Context, args []string, out, log io.Writer) error {
	o, err := parse(args, log)
	if err != nil {
		return err
	}
	// Compiling takes minutes, so whatever else can fail is tried first.
	var toolchains []toolchain
	for _, a := range o.architectures {
		t, err := findToolchain(ctx, a)
		if err != nil {
			return err
		}
		toolchains = append(toolchains, t)
	}
	outlets, err := o.outlets()
	if err != nil {
		return err
	}
	for _, c := range o.components {
		index, err := c.build(ctx, o.source, toolchains, log)
		if err != nil {
			return err
		}
		digest, err := index.Digest()
		if err != nil {
			return err
		}
		for _, to := range outlets[c.binary] {
			if err := to.write(ctx, index); err != nil {
				return fmt.Errorf("writing %s: %w", to, err)
			}
			fmt.Fprintf(out, "%s@%s\n", to, digest)
		}
	}
	return nil
}

func parse(args []string, log io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("images", flag.ContinueOnError)
	flags.SetOutput(log)
	flags.StringVar(&o.repository, "repository", "", "push muster-scheduler and muster-agent under this `host/path`, which is the chart's image.repository")
	flags.StringVar(&o.layout, "layout", "", "write each image as an OCI layout under this `folder`")
	flags.StringVar(&o.tag, "tag", "", "the images' `tag` (default the chart's appVersion)")
	flags.BoolVar(&o.insecure, "insecure", false, "allow a registry that speaks plain HTTP")
	flags.StringVar(&o.source, "source", "../..", "the `folder` of Muster's checkout")
	arch := flags.String("arch", "amd64,arm64", "the `architectures`")
	only := flags.String("only", "muster-scheduler,muster-agent", "the `images`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.repository = strings.TrimSuffix(strings.TrimSpace(o.repository), "/")
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is no flag; --help lists them", flags.Arg(0))
	case o.repository == "" && o.layout == "":
		return o, errors.New("give --repository to push the images, or --layout to write them to a folder")
	}
	o.architectures, err = choose("--arch", *arch, architectures)
	if err != nil {
		return o, err
	}
	o.components, err = choose("--only", *only, components)
	if err != nil {
		return o, err
	}
	if o.tag == "" {
		o.tag, err = appVersion(o.source)
	}
	if err == nil && !validTag.MatchString(o.tag) {
		err = fmt.Errorf("--tag is %q; a tag has up to 128 letters, digits and _.-, and does not start with . or -", o.tag)
	}
	return o, err
}

var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// choose returns those of the known things that a list names, in their own order.
func choose[T fmt.Stringer](flag, list string, known []T) ([]T, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	chosen := slices.DeleteFunc(slices.Clone(known), func(thing T) bool { return !slices.Contains(names, thing.String()) })
	slices.Sort(names)
	if len(chosen) == 0 || len(chosen) != len(slices.Compact(names)) {
		return nil, fmt.Errorf("%s is %q; it must list some of %v", flag, list, known)
	}
	return chosen, nil
}

func appVersion(source string) (string, error) {
	path := filepath.Join(source, "deploy/helm/muster/Chart.yaml")
	chart, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%w; --source must be Muster's checkout", err)
	}
	match := regexp.MustCompile(`(?m)^appVersion: "?([^"\s]+)`).FindSubmatch(chart)
	if match == nil {
		return "", fmt.Errorf("%s has no appVersion, so give --tag", path)
	}
	return string(match[1]), nil
}

// outlets returns where each image goes, by the name of its binary.
func (o options) outlets() (map[string][]outlet, error) {
	// Strict validation keeps a name without a host from going to Docker Hub.
	naming := []name.Option{name.StrictValidation}
	if o.insecure {
		naming = append(naming, name.Insecure)
	}
	outlets := map[string][]outlet{}
	for _, c := range o.components {
		if o.layout != "" {
			to, err := openLayout(filepath.Join(o.layout, c.binary), o.tag)
			if err != nil {
				return nil, fmt.Errorf("--layout: %w", err)
			}
			outlets[c.binary] = append(outlets[c.binary], to)
		}
		if o.repository != "" {
			repository, err := name.NewRepository(o.repository+"/"+c.binary, naming...)
			if err != nil || strings.Contains(o.repository, "://") {
				return nil, fmt.Errorf("--repository is %q; it must be a registry's host and a path in lower case, with no https:// and no tag", o.repository)
			}
			to, err := openRegistry(repository.Tag(o.tag))
			if err != nil {
				return nil, err
			}
			outlets[c.binary] = append(outlets[c.binary], to)
		}
	}
	return outlets, nil
}
