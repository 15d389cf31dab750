package show

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// ReportFormat is a Format that also takes -o csv.
type ReportFormat struct{ *Format }

// NewReportFormat adds the flags to a command.
func NewReportFormat(cmd *cobra.Command) ReportFormat {
	f := ReportFormat{NewFormat(cmd)}
	cmd.Flag("output").Usage = "print in `FORMAT`: csv, or json, yaml, name, jsonpath=, go-template= or custom-columns=, as kubectl does"
	return f
}

func (f ReportFormat) csv() bool { return strings.EqualFold(f.output, "csv") }

// Check finds a bad format before any work is done.
func (f ReportFormat) Check() error {
	if err := f.Format.Check(); err != nil && !f.csv() {
		return fmt.Errorf("%w (or give -o csv)", err)
	}
	return nil
}

// Report is a Result with what goes around it.
type Report struct {
	Result
	// CSV counts nothing twice and has no total, so that files can be joined and columns summed. It has no negative numbers.
	CSV Table
	// Title, which only a table has, and Notes go to stderr, so that a table stays a table in a pipe.
	Title string
	Notes []string
}

// PrintReport writes the form that the flags ask for.
func (f ReportFormat) PrintReport(cmd *cobra.Command, r Report) (err error) {
	if f.Plain() {
		cmd.PrintErrln(Text(r.Title))
	}
	if f.csv() {
		err = f.writeCSV(cmd.OutOrStdout(), r.CSV)
	} else {
		err = f.Print(cmd.OutOrStdout(), r.Result)
	}
	for _, note := range r.Notes {
		cmd.PrintErrln(Text(note))
	}
	return err
}

func (f ReportFormat) writeCSV(out io.Writer, table Table) error {
	var records [][]string
	if !f.noHeaders {
		records = append(records, table.Header)
	}
	for _, row := range table.Rows {
		record := make([]string, len(row))
		for i, cell := range row {
			record[i] = Text(cell)
			// A spreadsheet would run it as a formula. Some do so with the full-width signs too.
			if strings.IndexAny(strings.TrimSpace(record[i]), "=+-@＝＋－＠") == 0 {
				record[i] = "'" + record[i]
			}
		}
		records = append(records, record)
	}
	return csv.NewWriter(out).WriteAll(records)
}
