package inspect

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// completeWithin is how long a key press may hang.
const completeWithin = 5 * time.Second

// inert names mean nothing to a shell. A gang's name may be any text, and bash expands what it is offered.
var inert = regexp.MustCompile(`^\w[\w./:@-]*$`)

// Offer returns the names that start as typed, less those that the command line has already.
func Offer(names, taken []string, typed string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return !strings.HasPrefix(name, typed) || !inert.MatchString(name) || slices.Contains(taken, name)
	})
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

// completer offers nothing where the cluster cannot be read.
func completer(connection *genericclioptions.ConfigFlags, names func(ctx context.Context, r *survey.Reader, args []string, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		connection.Timeout = new(completeWithin.String())
		reader, err := survey.New(connection)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWithin)
		defer cancel()
		return Offer(names(ctx, reader, args, typed), args, typed)
	}
}

// completeObjects offers the names of nodes, namespaces or queues.
func completeObjects(connection *genericclioptions.ConfigFlags, resource overview.Resource) cobra.CompletionFunc {
	return completer(connection, func(ctx context.Context, r *survey.Reader, _ []string, _ string) []string {
		objects, err := r.Read(ctx, "", resource)
		if err != nil {
			return nil
		}
		return slices.Concat(namesOf(objects.Nodes), namesOf(objects.Namespaces), namesOf(objects.Queues))
	})
}

// CompleteNamespaces is for the flag --namespace.
func CompleteNamespaces(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return completeObjects(connection, overview.Namespaces)
}

// CompleteNodes is for arguments that name nodes.
func CompleteNodes(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return completeObjects(connection, overview.Nodes)
}

func namesOf[T interface{ GetName() string }](objects []T) (names []string) {
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names
}

func completeGangs(ctx context.Context, r *survey.Reader, _ []string, _ string) (names []string) {
	objects, err := r.Read(ctx, r.Home, overview.Gangs)
	if err != nil {
		return nil
	}
	for _, gang := range overview.Build(objects, time.Now()).Gangs {
		names = append(names, gang.Name)
	}
	return names
}

// completeJobs offers the names of a kind once one is typed. Otherwise it leaves out the pods and inner owners, which are many.
func completeJobs(ctx context.Context, r *survey.Reader, args []string, typed string) (names []string) {
	objects, err := r.Read(ctx, r.Home, overview.Gangs, overview.Pods)
	if err != nil || len(args) > 1 {
		return nil
	}
	o := overview.Build(objects, time.Now())
	directory := newDirectory(objects, o, r.Owners(ctx, r.Home))
	kind, _, slashed := strings.Cut(typed, "/")
	prefix := kind + "/"
	switch {
	case len(args) == 1:
		kind, prefix = args[0], ""
	case !slashed:
		return append(directory.outermost(o.Gangs), jobNames(ctx, r)...)
	}
	if of, known := resolveKind(r.Mapper, kind); known {
		names = directory.names(of, o.Gangs)
		if of == jobKind {
			names = append(names, jobNames(ctx, r)...)
		}
	}
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names
}
