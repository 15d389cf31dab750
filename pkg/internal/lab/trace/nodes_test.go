package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// fleetLines reads a nodes file into one line for the levels and one for each node.
func fleetLines(text string) ([]string, error) {
	fleet, err := ReadNodes("nodes.csv", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	lines := []string{fmt.Sprint(fleet.Levels)}
	for _, n := range fleet.Nodes {
		lines = append(lines, fmt.Sprintf("%s %d %s %s %q %v", n.Name, n.GPUs(), n.Allocatable.Cpu(), n.Allocatable.Memory(), n.Product, n.Domains))
	}
	return lines, nil
}

const listing = `apiVersion: v1
kind: List
items:
- kind: Node
  metadata:
    name: a
    labels: {nvidia.com/gpu.product: H100}
  status:
    allocatable: {cpu: 95500m, memory: 512Gi, nvidia.com/gpu: "4"}
`

func TestReadNodes(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"defaults":    {"name\na\n", []string{"[]", `a 8 128 2Ti "" []`}},
		"header only": {"name,rack\n", []string{"[rack]"}},
		"no GPUs":     {"name,gpus\na,0\n", []string{"[]", `a 0 128 2Ti "" []`}},
		"levels":      {"ip,Core,Rack\na,c1,r1\nb,c1,\n", []string{"[Core Rack]", `a 8 128 2Ti "" [c1 r1]`, `b 8 128 2Ti "" [c1 ]`}},
		"levels named for GPUs": {
			"name,GPU pool,nvidia.com/gpu.clique\na,p1,1\n", []string{"[GPU pool nvidia.com/gpu.clique]", `a 8 128 2Ti "" [p1 1]`},
		},
		"units in headers": {
			"sn,cpu_milli,memory_mib,gpu,model\na,32000,65536,2,T4\n", []string{"[]", `a 2 32 64Gi "T4" []`},
		},
		"kubectl list": {listing, []string{"[]", `a 4 95500m 512Gi "H100" []`}},
		"kubectl JSON": {`{"kind":"Node","metadata":{"name":"a"},"status":{"allocatable":{"cpu":"2"}}}`, []string{"[]", `a 0 2 0 "" []`}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := fleetLines(tc.text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAListingLeavesOutMustersOwnTaint(t *testing.T) {
	fleet, err := readListing("nodes.yaml", `{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 1}},
  spec: {taints: [{key: muster.dev/held, effect: NoSchedule}, {key: other, effect: NoSchedule}]}}`)
	if err != nil {
		t.Fatal(err)
	}
	if taints := fleet.Nodes[0].Taints; len(taints) != 1 || taints[0].Key != "other" {
		t.Errorf("the taints are %v", taints)
	}
}

func TestNodeWarnings(t *testing.T) {
	for text, want := range map[string][]string{
		"name,rack\na,r1\n": {"nodes.csv has no gpus column; assuming 8 GPUs on each node."},
		"name,gpus,spine,rack\na,4,s1,r1\nb,4,s1,r2\nc,4,s2,r1\nd,4,s3,r1\n": nil,
		"name,gpus,rack,spine\na,4,r1,s1\nb,4,r2,s1\nc,4,r3,s2\n": {
			`nodes.csv: levels go widest first, so "spine" is taken to be within "rack", though it looks the wider.`,
		},
	} {
		fleet, err := ReadNodes("nodes.csv", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, fleet.Warnings); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	const clean = "name,cpu,rack\nZürich,1.5,r1\nb,,r2\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"[rack]", `Zürich 8 1500m 2Ti "" [r1]`, `b 8 128 2Ti "" [r2]`}
	for name, text := range map[string]string{
		"clean":           clean,
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":            strings.ReplaceAll(clean, ",", "\t"),
		"spaces":          strings.ReplaceAll(clean, ",", " , "),
		"trailing commas": strings.ReplaceAll(clean, "\n", ",,\n"),
		"empty rows":      strings.ReplaceAll(clean, "\n", "\n\n,,\n"),
		"title":           "Our \"fleet\", March\nname\n\n" + clean,
		"letter case":     strings.Replace(clean, "name,cpu", "Name,CPU", 1),
		"decimal commas":  "sep=;\nname;cpu;rack\nZürich;1,5;r1\nb;;r2\n",
		"two exports":     "name,cpu,rack\nZürich,1.5,r1\nname,cpu,rack\nb,,r2\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := fleetLines(text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadNodes(t *testing.T) {
	var tooMany strings.Builder
	for i := range MaxNodes + 1 {
		fmt.Fprintf(&tooMany, "n%d\n", i)
	}
	for name, tc := range map[string]struct{ text, want string }{
		"empty":         {"", "nodes.csv: found no header"},
		"no name":       {"host,gpus\na,8\n", `line 1: the header has no column "name"`},
		"two names":     {"name,sn\na,b\n", `line 1, column "sn": means the same as column "name"`},
		"not a number":  {"Fleet\n\nname,GPUs\na,8\n\nb,many\n", `nodes.csv, line 6, column "GPUs": "many" is not a number`},
		"GPUs misnamed": {"name,GPU count,rack\na,4,r1\nb,,r1\n", `nodes.csv, line 1, column "GPU count": holds only numbers`},
		"fraction":      {"name,gpus\na,1.5\n", "is not a whole number"},
		"negative":      {"name,gpus\na,-1\n", "is not between 0 and 1024"},
		"duplicate":     {"name\na\na\n", `line 3, column "name": "a" is already on line 2`},
		"totals":        {"name,gpus\na,8\nTotal,8\n", "looks like a row of totals"},
		"footer":        {"name,gpus\na,8\n(1 row)\n", `line 3, column "gpus": missing`},
		"long row":      {"name,cpu\na,1,5\n", "the row has 3 cells and the header has 2"},
		"open quote":    {"name,rack\na,\"r1\nb,r2\n", `line 2, column "rack"`},
		"bare memory":   {"name,memory\na,512\n", "give a unit"},
		"wrong unit":    {"name,memory\na,512GB\n", "is not a quantity"},
		"Latin-1":       {"name\na\nZ\xfcrich\n", "line 3: not UTF-8"},
		"too many":      {"name\n" + tooMany.String(), "more rows than the limit of 20000"},
		"other objects": {strings.Replace(listing, "kind: Node", "kind: Pod", 1), `item 1 ("a") is a Pod`},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := fleetLines(tc.text); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want one with %q", err, tc.want)
			}
		})
	}
}
