package show

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

type item struct {
	Name  string   `json:"name"`
	GPUs  *int     `json:"gpus"`
	Nodes []string `json:"nodes,omitempty"`
}

func render(f Format, items ...item) (string, error) {
	result := Result{Table: Table{Header: []string{"NAME", "NOTE"}}, Value: List[item]{items}}
	for _, it := range items {
		result.Names, result.Table.Rows = append(result.Names, "gang/"+it.Name), append(result.Table.Rows, []string{it.Name, ""})
	}
	var out strings.Builder
	if err := f.Check(); err != nil {
		return "", err
	}
	err := f.Print(&out, result)
	return out.String(), err
}

func TestFormats(t *testing.T) {
	items := []item{{"train", new(1000000), []string{"a", "b"}}, {Name: "é\x1b[2J\t"}}
	for format, want := range map[Format]string{
		{}:                                    "NAME         NOTE\ntrain\né\\x1b[2J\\t\n",
		{noHeaders: true}:                     "train\né\\x1b[2J\\t\n",
		{output: "name"}:                      "gang/train\ngang/é\\x1b[2J\\t\n",
		{output: "jsonpath={.items[0].gpus}"}: "1000000",
		{output: `go-template={{range .items}}{{.name}}{{"\n"}}{{end}}`}:     "train\né\\x1b[2J\t\n",
		{output: "custom-columns=G:gpus,ON:{.nodes[*]}"}:                     "G         ON\n1000000   a,b\n<none>    <none>\n",
		{output: "custom-columns=G:.gpus,X:.absent.deeper", noHeaders: true}: "1000000   <none>\n<none>    <none>\n",
		{output: "custom-columns=N:.name,G:.gpus"}:                           "N            G\ntrain        1000000\né\\x1b[2J\\t   <none>\n",
		{output: "yaml"}: "items:\n- gpus: 1000000\n  name: train\n  nodes:\n  - a\n  - b\n- gpus: null\n  name: \"é\\e[2J\\t\"\n",
	} {
		if got, err := render(format, items...); err != nil || got != want {
			t.Errorf("%+v: %q, %v; want %q", format, got, err, want)
		}
	}
	for output, want := range map[string]string{
		"xml": "must be one of wide, json", "jsonpath={.a": "unclosed action", "go-template": "no template given",
		"custom-columns=NAME": "expected <header>:<json-path-expr>", "custom-columns=N:.a[": "unterminated array", "custom-columnsX": "must be one of",
	} {
		if err := (&Format{output: output}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("-o %s: %v; want %q", output, err, want)
		}
	}
}

// No name reaches the terminal with a character that it would act on, and JSON and YAML still give the name back.
func TestAnyNameIsSafe(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		name := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.SampledFrom([]rune("\x1b\r\n\t\x7f\u0085\u009b\u202e\u2028\U000e0041")))).Draw(r, "name")
		for _, output := range []string{"", "name", "json", "yaml", "jsonpath={.items[0].name}", "custom-columns=N:.name"} {
			text, err := render(Format{output: output}, item{Name: name})
			if err != nil || strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && c != '\t' && !unicode.IsGraphic(c) }) {
				r.Fatalf("-o %s: %q, %v", output, text, err)
			}
			var back List[item]
			switch output {
			case "json":
				err = json.Unmarshal([]byte(text), &back)
			case "yaml":
				err = yaml.Unmarshal([]byte(text), &back)
			case "custom-columns=N:.name":
				if strings.Count(text, "\n") != 2 {
					r.Fatalf("one item gives the rows %q", text)
				}
				continue
			default:
				continue
			}
			if err != nil || back.Items[0].Name != name {
				r.Fatalf("-o %s: %q reads as %+v, %v", output, text, back, err)
			}
		}
	})
}

func TestTablesAlignInAnyScript(t *testing.T) {
	// Each of these takes four columns: Latin with a combining accent, Han, Hangul composed and not, emoji, Thai and Arabic.
	for _, name := range []string{"Jose\u0301", "王芳", "민준", "\u1106\u1175\u11ab\u110c\u116e\u11ab", "🙂🙂", "น้ำฝน", "سارة"} {
		var out strings.Builder
		err := Table{Header: []string{"USER", "GPUS"}, Rows: [][]string{{name, "8"}, {"x", "16"}}}.Write(&out)
		if err != nil || out.String() != "USER   GPUS\n"+name+"   8\nx      16\n" {
			t.Errorf("%q: %v\n%s", name, err, &out)
		}
	}
}

func TestMoreTablesStayOutOfAPipe(t *testing.T) {
	result := Result{Table: Table{[]string{"A"}, [][]string{{"a"}}}, More: []Table{{Header: []string{"B"}}, {[]string{"C"}, [][]string{{"c"}}}}}
	for format, want := range map[Format]string{{}: "A\na\n\nC\nc\n", {noHeaders: true}: "a\n"} {
		var out strings.Builder
		err := format.Print(&out, result)
		if err != nil || out.String() != want {
			t.Errorf("%+v: %q, %v; want %q", format, &out, err, want)
		}
	}
}
