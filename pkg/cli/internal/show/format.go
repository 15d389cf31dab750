package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/kubectl/pkg/cmd/get"
)

// Format is the flags --output and --no-headers.
type Format struct {
	output    string
	noHeaders bool
}

const customColumns = "custom-columns"

var formats = []string{"wide", "json", "yaml", "name", "jsonpath=", "jsonpath-file=", "jsonpath-as-json=", "go-template=", "go-template-file=", "custom-columns=", "custom-columns-file="}

// NewFormat adds the flags to a command.
func NewFormat(cmd *cobra.Command) *Format {
	f := &Format{}
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "print in `FORMAT`: wide, json, yaml, name, jsonpath=, go-template= or custom-columns=, as kubectl does")
	cmd.Flags().BoolVar(&f.noHeaders, "no-headers", false, "leave out the header of a table")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace)) // The flag is there.
	return f
}

// Plain reports whether the output is for a person.
func (f *Format) Plain() bool { return f.output == "" || f.Wide() }

// Wide reports whether the person wants all of it.
func (f *Format) Wide() bool { return f.output == "wide" }

// Check finds a bad format before any work is done.
func (f *Format) Check() error {
	encode, err := f.printer()
	if err != nil || !strings.HasPrefix(f.output, customColumns) {
		return err
	}
	// That printer parses its paths only as it prints.
	return encode([]byte(`{"items": []}`), io.Discard)
}

// Result is one answer in each of its forms.
type Result struct {
	// Table is for a person.
	Table Table
	// More are further tables, of other things. --no-headers leaves them out, so that every line in a pipe is a row of Table.
	More []Table
	// Names are for -o name.
	Names []string
	// Value encodes as a JSON object. For custom columns, a List has a row for each item, and any other has one.
	Value any
}

// List is the Value of several items.
type List[T any] struct {
	Items []T `json:"items"`
}

// Print writes the form that the flags ask for.
func (f *Format) Print(out io.Writer, result Result) error {
	switch {
	case f.Plain():
		if f.noHeaders {
			result.Table.Header, result.More = nil, nil
		}
		err := result.Table.Write(out)
		for _, table := range result.More {
			if err == nil && len(table.Rows) > 0 {
				fmt.Fprintln(out)
				err = table.Write(out)
			}
		}
		return err
	case f.output == "name":
		names := Table{}
		for _, name := range result.Names {
			names.Rows = append(names.Rows, []string{name})
		}
		return names.Write(out)
	}
	encode, err := f.printer()
	if err != nil {
		return err
	}
	text, err := json.Marshal(result.Value)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := encode(text, &encoded); err != nil {
		return err
	}
	_, err = io.WriteString(out, Lines(encoded.String()))
	return err
}

func (f *Format) printer() (printer, error) {
	switch {
	case f.Plain() || f.output == "name" || f.output == "json":
		return printJSON, nil
	case f.output == "yaml":
		return printYAML, nil
	case strings.HasPrefix(f.output, customColumns):
		columns, err := (&get.CustomColumnsPrintFlags{NoHeaders: f.noHeaders}).ToPrinter(f.output)
		return columnsPrinter(columns), f.explain(err)
	}
	template, err := genericclioptions.NewKubeTemplatePrintFlags().ToPrinter(f.output)
	return templatePrinter(template), f.explain(err)
}

// explain lists all the formats, where one of kubectl's printers would list only its own.
func (f *Format) explain(err error) error {
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return fmt.Errorf("--output is %q; it must be one of %s", f.output, strings.Join(formats, ", "))
	}
	return err
}
