package show

import (
	"bytes"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/printers"
)

// printer hands a JSON object to one of kubectl's printers. Those escape few of the characters that a terminal acts on,
// so each of ours prepares the rest in the way that its format allows.
type printer func(object []byte, out io.Writer) error

// printJSON uses JSON's own escapes, so that the strings still decode as they were.
func printJSON(object []byte, out io.Writer) error {
	var escaped []byte
	for _, r := range string(object) {
		if unicode.IsGraphic(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return new(printers.JSONPrinter).PrintObj(&runtime.Unknown{Raw: escaped}, out)
}

func printYAML(object []byte, out io.Writer) error {
	// JSON is YAML in flow style, and within double quotes the escapes of Text are YAML's too.
	flow := Text(string(object))
	var block bytes.Buffer
	if err := new(printers.YAMLPrinter).PrintObj(&runtime.Unknown{Raw: []byte(flow)}, &block); err != nil {
		return err
	}
	if Lines(block.String()) != block.String() {
		// The printer has left such a character outside double quotes, where an escape would read back as other text.
		_, err := fmt.Fprintln(out, flow)
		return err
	}
	_, err := block.WriteTo(out)
	return err
}

func templatePrinter(template printers.ResourcePrinter) printer {
	return func(object []byte, out io.Writer) error {
		var decoded unstructured.Unstructured
		if err := utiljson.Unmarshal(object, &decoded.Object); err != nil {
			return err
		}
		return template.PrintObj(&decoded, out)
	}
}

func columnsPrinter(columns printers.ResourcePrinter) printer {
	return func(object []byte, out io.Writer) error {
		var fields map[string]any
		if err := utiljson.Unmarshal(object, &fields); err != nil {
			return err
		}
		decoded := &unstructured.Unstructured{Object: fieldsForCells(fields)}
		if !decoded.IsList() {
			return columns.PrintObj(decoded, out)
		}
		list, err := decoded.ToList()
		if err != nil {
			return err
		}
		return columns.PrintObj(list, out)
	}
}

// fieldsForCells escapes the tabs and line breaks with which a string could forge a cell or a row. It leaves out nulls,
// which then show as <none>.
func fieldsForCells(fields map[string]any) map[string]any {
	safe := map[string]any{}
	for key, value := range fields {
		if value != nil {
			safe[Text(key)] = valueForCells(value)
		}
	}
	return safe
}

func valueForCells(value any) any {
	switch value := value.(type) {
	case string:
		return Text(value)
	case map[string]any:
		return fieldsForCells(value)
	case []any:
		for i := range value {
			value[i] = valueForCells(value[i])
		}
	}
	return value
}
