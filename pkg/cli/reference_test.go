package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const referencePage = "../../docs/reference/commands.md"

var update = flag.Bool("update", false, "rewrite "+referencePage)

// plain keeps help text from being read as Markdown.
var plain = strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`, "\n", " ")

func writeFlags(page *strings.Builder, flags *pflag.FlagSet, wanted func(*pflag.Flag) bool) {
	header := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if !wanted(f) {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name, preset := strings.TrimSpace("--"+f.Name+" "+value), ""
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			preset = "`" + f.DefValue + "`"
		}
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", header, strings.ReplaceAll(name, "|", `\|`), preset, plain.Replace(usage))
		header = ""
	})
}

func reference() string {
	var page strings.Builder
	page.WriteString("# Command reference\n\n`go test ./pkg/cli -run TestReference -update` writes this page. Each command's `--help` adds a description and examples.\n")
	shared := connectionFlags()
	walk(NewCommand(), func(cmd *cobra.Command) {
		if !cmd.HasParent() || !cmd.Runnable() || cmd.HasSubCommands() && !cmd.HasLocalFlags() {
			return
		}
		fmt.Fprintf(&page, "\n## %s\n\n`%s`\n\n%s.", cmd.CommandPath(), strings.TrimSuffix(cmd.UseLine(), " [flags]"), plain.Replace(cmd.Short))
		if cmd.Flag("kubeconfig") != nil {
			page.WriteString(" It takes [kubectl's flags](#kubectls-flags).")
		}
		page.WriteString("\n")
		writeFlags(&page, cmd.LocalFlags(), func(f *pflag.Flag) bool {
			return !f.Hidden && (shared.Lookup(f.Name) == nil || shared.Lookup(f.Name).Usage != f.Usage)
		})
	})
	page.WriteString("\n## kubectl's flags\n")
	writeFlags(&page, shared, func(*pflag.Flag) bool { return true })
	return page.String()
}

func TestReference(t *testing.T) {
	want := reference()
	if *update {
		if err := os.WriteFile(referencePage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePage)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("the page is stale; run go test ./pkg/cli -run TestReference -update (-want +got):\n%s", diff)
	}
}

func TestHelpFollowsTheName(t *testing.T) {
	for program, want := range map[string][]string{
		"/usr/bin/muster":    {"\n  muster top nodes [NAME...]", "\n  muster top nodes -l"},
		"bin/kubectl-muster": {"\n  kubectl muster top nodes [NAME...]", "\n  kubectl muster top nodes -l"},
		"kubectl-muster.exe": {"\n  kubectl muster top nodes [NAME...]"},
	} {
		var out strings.Builder
		root := Invoked([]string{program, "top", "nodes", "--help"})
		root.SetOut(&out)
		if err := root.Execute(); err != nil {
			t.Fatal(err)
		}
		if help := out.String(); slices.ContainsFunc(append(want, "--kubeconfig"), func(part string) bool { return !strings.Contains(help, part) }) || strings.Contains(help, "--as-uid") {
			t.Errorf("%s: want %q and only the usual flags in:\n%s", program, want, help)
		}
	}
}
