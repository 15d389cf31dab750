package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
)

const (
	install   = "Install the chart in deploy/helm/muster, as docs/tasks/install.md says."
	reinstall = "Install or upgrade with this version's chart, or its deploy/muster.yaml, as docs/tasks/install.md says."
)

func checkVersions(f *facts, r *report) string {
	server, err := buildinfo.Served(f.server)
	switch {
	case r.blind("the version of Kubernetes", err):
	case server.LessThan(buildinfo.OldestKubernetes):
		r.add(broken, "KubernetesTooOld", fmt.Sprintf("the cluster is Kubernetes %s, and Muster needs %s or later", server, buildinfo.OldestKubernetes), "Upgrade the cluster.")
	case server.GreaterThan(buildinfo.NewestKubernetes):
		r.add(impaired, "KubernetesTooNew", fmt.Sprintf("the cluster is Kubernetes %s, which Muster treats as %s", server, buildinfo.NewestKubernetes), "Upgrade Muster, to use what is new.")
	}
	const what = "the scheduler's version"
	if r.blind(what, f.lease.err) {
		return ""
	}
	if f.leader() == "" {
		r.add(unchecked, "VersionUnknown", what+": none leads", "See the check of the scheduler.")
	} else if theirs := f.lease.value.Labels[buildinfo.LabelKey]; theirs != f.own {
		r.add(impaired, "VersionSkew", fmt.Sprintf("this command is %s, and the scheduler is %s, so muster plan may not agree with it", f.own, cmp.Or(theirs, "older")),
			"Build the command and the images from one commit, and upgrade whichever is behind.")
	}
	return fmt.Sprintf("Kubernetes %s; this command and the scheduler are both %s", server, f.own)
}

func checkCRDs(f *facts, r *report) string {
	const fix = "Run helm upgrade with this version's chart, or: kubectl apply -f deploy/crds"
	var installed []string
	for _, want := range f.definitions {
		switch got := f.crds[want.Name]; {
		case r.blind(want.Name, got.err):
		case got.value == nil:
			r.add(broken, "CRDMissing", want.Name+" is not installed", fix)
		default:
			installed = append(installed, want.Name)
			has := got.value.fields()
			lacking := slices.DeleteFunc(want.fields(), func(field string) bool { return slices.Contains(has, field) })
			// A field that is lacking stands for all those under it.
			all := slices.Clone(lacking)
			lacking = slices.DeleteFunc(lacking, func(field string) bool { return slices.Contains(all, field[:max(0, strings.LastIndex(field, "."))]) })
			r.addFor(lacking, broken, "CRDOutdated", want.Name+" is older than this command, and the API server drops the fields that it lacks", fix)
		}
	}
	return "up to date: " + strings.Join(installed, ", ")
}

// fields lists each version that is served, and its fields, as in v1alpha1.spec.quota.
func (d *definition) fields() (paths []string) {
	var walk func(path string, s shape)
	walk = func(path string, s shape) {
		paths = append(paths, path)
		if s.Items != nil {
			s = *s.Items
		}
		for name, field := range s.Properties {
			walk(path+"."+name, field)
		}
	}
	for _, v := range d.Spec.Versions {
		if v.Served {
			walk(v.Name, v.Schema.Root)
		}
	}
	return paths
}
