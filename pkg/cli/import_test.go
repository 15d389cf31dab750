package cli_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/test/topologies"
)

const twoLeaves = "SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3\nSwitchName=top Switches=s[0-1]\n"

// dump writes ibnetdiscover's output for cables such as "n1 mlx5_0>leaf1". The left end is an
// adapter, unless it starts with *. Switches are managed ones. Text after ~ only tells two devices apart.
func dump(cables ...string) string {
	var order []string
	ports := map[string][]string{}
	id := func(device string) string {
		if !slices.Contains(order, device) {
			order = append(order, device)
		}
		kind := "H"
		if device[0] == '*' {
			kind = "S"
		}
		return fmt.Sprintf(`"%s-%016x"`, kind, 0xa0+slices.Index(order, device))
	}
	for _, cable := range cables {
		a, b, _ := strings.Cut(cable, ">")
		b = "*" + b
		idA, idB, portA, portB := id(a), id(b), len(ports[a])+1, len(ports[b])+1
		ports[a] = append(ports[a], fmt.Sprintf("[%d](ab) \t%s[%d]\t\t# lid 1 4xNDR\n", portA, idB, portB))
		ports[b] = append(ports[b], fmt.Sprintf("[%d]\t%s[%d](ab) \t\t# lid 1 4xNDR\n", portB, idA, portA))
	}
	text := "#\n# Topology file\n"
	// Switches come first, as in a real dump.
	for _, device := range slices.Sorted(slices.Values(order)) {
		description, _, _ := strings.Cut(device, "~")
		header := fmt.Sprintf("Ca\t1 %s\t\t# %q", id(device), description)
		if device[0] == '*' {
			header = fmt.Sprintf("Switch\t65 %s\t\t# \"MF0;%s:MQM9700/U1\" enhanced port 0", id(device), description[1:])
		}
		text += "\nvendid=0x2c9\n" + header + "\n" + strings.Join(ports[device], "")
	}
	return text
}

// groups reads the table as the sandbox does, and gives the nodes under each path.
func groups(t *testing.T, table string) map[string][]string {
	t.Helper()
	fleet, err := trace.ReadNodes("table", strings.NewReader(table))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, table)
	}
	byPath := map[string][]string{}
	for _, node := range fleet.Nodes {
		path := strings.Join(node.Domains, "/")
		byPath[path] = append(byPath[path], string(node.Name))
	}
	return byPath
}

func nodeList(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nodes.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestImportGroups(t *testing.T) {
	var deep strings.Builder
	for i := range 9 {
		fmt.Fprintf(&deep, "SwitchName=s%d Switches=s%d\n", i+1, i)
	}
	for name, c := range map[string]struct{ file, flags, nodes, want, warning string }{
		"tree": {file: twoLeaves, want: "top/s0:[n1 n2] top/s1:[n3]"},
		"spellings": {
			file: "# racks\n switchNAME = s0\tLinkSpeed=9 NODES=\"R[1-2]n[09-10]\" # left\nSwitchName=s1 \\\n Nodes=a,\\ # more\n   b[8-10]x\n",
			want: "s0:[r1n09 r1n10 r2n09 r2n10] s1:[a b8x b9x b10x]",
		},
		"uneven depths": {
			file: twoLeaves + "SwitchName=s2 Nodes=n4\nSwitchName=core Switches=top,s2\nSwitchName=s3 Nodes=n5",
			want: "core/s2/s2:[n4] core/top/s0:[n1 n2] core/top/s1:[n3] s3/s3/s3:[n5]",
		},
		"parallel spines": {
			file: "SwitchName=top2 Switches=s1\n" + twoLeaves, want: "top/s0:[n1 n2] top/s1:[n3]", warning: `tier-1 switches that share what is below them: "top" (2`,
		},
		"a node under two switches": {
			file: "SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n[2-3]", want: "s0:[n1 n2] s1:[n3]", warning: `n2 (under "s0", not "s1" of line 2)`,
		},
		"rails in a tree": {file: "SwitchName=r10 Nodes=n[1-4]\nSwitchName=r9 Nodes=n[1-3]", want: "r9:[n1 n2 n3 n4]", warning: `"r9" (2 switches)`},
		"too many tiers":  {file: deep.String() + "SwitchName=s0 Nodes=n1", want: "s7/s6/s5/s4/s3/s2/s1/s0:[n1]", warning: "narrowest 8 of 10 tiers"},
		"blocks": {
			file: "BlockName=c Nodes=n1\nBlockName=b\nBlockName=a Nodes=n[2-3]\nBlockName=d Nodes=n4\nBlockName=e Nodes=n5\nBlockSizes=2,4,8",
			want: "c-x4/a-x2/a:[n2 n3] c-x4/a-x2/d:[n4] c-x4/c-x2/c:[n1] e-x4/e-x2/e:[n5]", warning: `no nodes: "b" (line 2)`,
		},
		"blocks with no sizes": {file: "BlockName=a Nodes=n1\nBlockName=b Nodes=n2", want: "a:[n1] b:[n2]"},
		"blocks and switches":  {file: "BlockName=a Nodes=n1\nSwitchName=s Nodes=n1", want: "s:[n1]", warning: "left out the blocks"},
		"a domain": {
			file: "SwitchName=s Nodes=A,b.other,c_1", flags: "--domain .Example.com", want: "s:[a.example.com b.other]", warning: "no node can have: c_1",
		},
		"the cluster's nodes": {
			file: "SwitchName=s Nodes=a,b.site,c.site,d,e", nodes: "node/a.site\nnode/b\nnode/c.other\nnode/d.x\nnode/d.y\n",
			want: "s:[a.site b]", warning: "does not list: c.site, d, e",
		},
		"rails": {
			file: dump("a mlx5_0>l1", "a mlx5_1>l2", "B HCA-1>l2", "c>l3", "*l1>sp2", "*l2>sp1", "*l3>sp1", "*l3>sp2"),
			want: "sp1/l1:[a b] sp1/l3:[c]", warning: `"l1" (2 switches)`,
		},
		"three tiers, and a leaf with no host": {
			file: dump("a>l1", "b>l2", "c>l3", "*l1>p1", "*l2>p1", "*l3>p2", "*p1>core", "*p2>core", "*p3>core", "*l4>p3"),
			want: "core/p1/l1:[a] core/p1/l2:[b] core/p2/l3:[c]",
		},
		"nameless adapters join nothing": {
			file: dump("a>l1", "b>l2", "localhost HCA-1>l1", "localhost HCA-2>l2", "MT4129 ConnectX7   Mellanox Technologies>l1", " HCA-1>l1"),
			want: "l1:[a] l2:[b]", warning: `name no host: "HCA-1" (1), "MT4129 ConnectX7`,
		},
		"machines of one name": {file: dump("a>l1", "b>l2", "x HCA-1>l1", "x HCA-1~>l2"), want: "l1:[a] l2:[b]", warning: "one description: x"},
		"switches of one name": {file: dump("a>sw", "b>sw~"), want: "S-00000000000000a1:[a] S-00000000000000a3:[b]"},
		"a host across groups": {file: dump("a>l1", "b>l2", "nfs>l1", "nfs>l2"), want: "l1:[a b nfs]", warning: "no one leaf reaches every host"},
		"that host left out": {
			file: dump("a>l1", "b>l2", "nfs>l1", "nfs>l2"), nodes: "NAME STATUS\na Ready\nb Ready\n", want: "l1:[a] l2:[b]", warning: "does not list: nfs",
		},
		"a host on a spine": {file: dump("a>l1", "ufm>sp", "*l1>sp"), want: "l1/l1:[a] l1/sp:[ufm]", warning: `cabled to each other`},
	} {
		t.Run(name, func(t *testing.T) {
			args := strings.Fields("fabric import -o csv - " + c.flags)
			if c.nodes != "" {
				args = append(args, "--nodes", nodeList(t, c.nodes))
			}
			stdout, stderr, err := muster(c.file, args...)
			if err != nil || !strings.Contains(stderr, c.warning) || c.warning == "" && stderr != "" {
				t.Fatalf("got %q, %v; want the warning %q", stderr, err, c.warning)
			}
			if got := fmt.Sprint(groups(t, stdout)); got != "map["+c.want+"]" {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestImportWritesNodes(t *testing.T) {
	stdout, stderr, err := muster("SwitchName=1e3 Nodes=007", "fabric", "import", "--nodes", nodeList(t, "node/007\nnode/no\n"), "-")
	const want = `# kubectl apply --server-side --field-manager=muster-fabric -f FILE
# "generation: -1" keeps this from creating a Node. An error about it means that the cluster has no such node.
apiVersion: v1
kind: Node
metadata:
  name: "007"
  generation: -1
  labels:
    fabric.topograph.run/tier-0: "1e3"
---
apiVersion: v1
kind: Node
metadata:
  name: "no"
  generation: -1
`
	if stdout != want || !strings.HasSuffix(stderr, "they get no labels: no\n") || err != nil {
		t.Errorf("got %s%s%v", stdout, stderr, err)
	}
	if _, stderr, _ := muster(twoLeaves, "fabric", "import", "-"); !strings.Contains(stderr, "for each host that the cluster lacks") {
		t.Errorf("without --nodes, the warnings are %q", stderr)
	}
}

func TestImportKeepsOddNamesApart(t *testing.T) {
	names := []string{"a/b", "a:b", "a b", "a-b", "A-b", "=1+1", "@x", "-x", "交换机", "机", strings.Repeat("x", 70) + "1", strings.Repeat("x", 70) + "2"}
	var file strings.Builder
	for i, name := range names {
		fmt.Fprintf(&file, "SwitchName=\"%s\" Nodes=n%d\n", name, i)
	}
	stdout, _, _ := muster(file.String(), "fabric", "import", "-o", "csv", "-")
	values := groups(t, stdout)
	if len(values) != len(names) {
		t.Errorf("%d switches became %v", len(names), values)
	}
	for value := range values {
		if faults := validation.IsValidLabelValue(value); value == "" || len(faults) > 0 {
			t.Errorf("%q: %v", value, faults)
		}
	}
}

func TestImportTakesFilesAsTheyAreSaved(t *testing.T) {
	for _, clean := range []string{twoLeaves, dump("a mlx5_0>l1", "b mlx5_0>l2", "*l1>sp", "*l2>sp")} {
		want, _, _ := muster(clean, "fabric", "import", "-")
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for name, file := range map[string]string{
			"CRLF":   strings.ReplaceAll(clean, "\n", "\r\n"),
			"BOM":    "\ufeff" + clean,
			"UTF-16": wide,
			"spaced": strings.NewReplacer("\n", " \n\n  ", "\t", "    ").Replace(clean),
			"prompt": "Our fabric\n\x1b[32madmin@h\xf6st\x1b[0m:~$ cat file\n" + clean,
		} {
			if got, _, err := muster(file, "fabric", "import", "-"); got != want || err != nil {
				t.Errorf("%s: got %s%v; want %s", name, got, err, want)
			}
		}
	}
}

func TestImportNamesTheFault(t *testing.T) {
	whole := dump("a>l1", "b>l1")
	for file, want := range map[string]string{
		"":                          ": empty",
		"name,leaf\nn1,l1":          ": no line of Slurm's topology.conf",
		"S\x00w\x00":                ": not text, or UTF-16",
		"SwichName=s Nodes=a":       `, line 1: a line starts with SwitchName, BlockName or BlockSizes, not "SwichName"`,
		"Include more.conf":         ", line 1: Include is not followed",
		twoLeaves + "n4":            `, line 4: "n4" is not of the form Key=value`,
		twoLeaves + "SwitchName=s0": `, line 4: "s0" is already defined on line 1`,
		"SwitchName=s":              `, line 1: switch "s" needs either nodes or switches`,
		"SwitchName=s Nodes=":       ", line 1: Nodes has no value",
		"SwitchName=s Node=a":       `, line 1: the key "Node" is repeated, or does not go with SwitchName`,
		"SwitchName=s Nodes=a,\\":   `, line 1: the last line ends in \`,
		"SwitchName=s Nodes=a[1-":   ", line 1: Nodes has a [ with no ]",
		"SwitchName=s Nodes=a1]":    ", line 1: Nodes has a ] with no [",
		"SwitchName=s Nodes=a[3-1]": `, line 1: Nodes has the range "3-1", which runs backwards`,
		"SwitchName=s Nodes=a[x]":   `, line 1: Nodes has "x" in brackets`,
		"SwitchName=s Nodes=a;b":    `, line 1: "a;b" is not a host name`,
		"SwitchName=s Switches=t":   `, line 1: switch "t" is not defined`,

		"SwitchName=s Nodes=" + strings.Repeat("[1]", 254):                          ", line 1: Nodes has a name longer than 253 bytes",
		"SwitchName=a Switches=b\nSwitchName=b Switches=c\nSwitchName=c Switches=b": `, line 2: switch "b" is below itself`,
		"SwitchName=s Nodes=a[1-99999][1-99999][1-99999]":                           ", line 1: this list takes the file past the limit of 1000000 names",
		"SwitchName=s Nodes=a[1-600000]\nSwitchName=t Switches=b[1-400001]":         ", line 2: this list takes the file past the limit",
		"BlockName=b Nodes=a\nBlockSizes=2,6":                                       ", line 2: the block sizes have 6 after 2",
		"BlockSizes=0":                                                              `, line 1: the block sizes have "0"`,

		whole + whole: ", line 20: S-00000000000000a1 already has a record, on line 5",
		whole + "$ ":  `, line 16: "$" is not a line of ibnetdiscover's output`,

		whole[:strings.LastIndex(whole, "vendid")]:                    ", line 7: the cable leads to H-00000000000000a2, which has no record",
		whole[:strings.LastIndex(whole, "[1](")]:                      ", line 7: the cable leads to port 1 of H-00000000000000a2, whose record on line 14 lacks it",
		strings.Replace(whole, "Switch", "# Switch", 1):               ", line 6: a cable with no Switch or Ca line above it",
		strings.Repeat(strings.Repeat(" ", 1<<20), 64) + "SwitchName": ": larger than the limit of 64 MiB",
	} {
		stdout, stderr, err := muster(file, "fabric", "import", "-")
		if stdout != "" || !strings.HasPrefix(stderr, "Error: standard input"+want) || err == nil {
			t.Errorf("%.80q: got %q, %q; want %s", file, stdout, stderr, want)
		}
	}
}

func TestImportRefusesBadFlags(t *testing.T) {
	for flag, want := range map[string]string{
		"--output=json":                           "must be yaml or csv",
		"--topology=racks":                        "only for Slurm's topology.yaml",
		"--domain=a_b":                            "must be a DNS name",
		"--nodes=-":                               "cannot both be standard input",
		"--nodes=" + nodeList(t, ""):              "no nodes",
		"--nodes=" + nodeList(t, "kind: List"):    `line 1: "kind:" is not a node's name`,
		"--nodes=" + nodeList(t, "node/stranger"): "no host is left to label",
	} {
		if stdout, _, err := muster(twoLeaves, "fabric", "import", flag, "-"); stdout != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %s", flag, stdout, err, want)
		}
	}
}

func TestImportNeverTakesPartOfADump(t *testing.T) {
	whole := dump("a mlx5_0>l1", "b mlx5_0>l2", "*l1>sp", "*l2>sp")
	want, _, _ := muster(whole, "fabric", "import", "-")
	for end := range len(whole) {
		if got, _, err := muster(whole[:end], "fabric", "import", "-"); err == nil && got != want {
			t.Fatalf("cut after %d bytes, it gave %s", end, got)
		}
	}
}

// TestImportOnSavedFabrics knows the leaves of our own file, and of some public ones that MUSTER_TOPOLOGIES may hold.
func TestImportOnSavedFabrics(t *testing.T) {
	leaves := map[string]string{
		"slurm-made-up-two-halls.conf":  "east/rack1=6 east/rack2=4 west/rack3=2 west/rack9=1",
		"slurm-tree-4leaf.conf":         "s4/s0=4 s4/s1=2 s4/s2=2 s4/s3=2",
		"slurm-tree-5leaf-no-root.conf": "s0=18 s1=18 s2=18 s3=18 s4=7",
		"slurm-tree-tabs.conf":          "cc-net/cc-0=4 cc-net/cc-1=4 cc-net/cc-2=4 cc-net/cc-neta=1",
		"ibnetdiscover-ndr-2tier.txt": "spine01/leaf01=10 spine01/leaf02=11 spine01/leaf03=18 spine01/leaf04=17 " +
			"spine01/leaf16=18 spine01/leaf17=15 spine01/leaf18=16 spine01/leaf19=15",
	}
	for _, file := range topologies.Files(t, "*") {
		want, known := leaves[filepath.Base(file)]
		if !known {
			continue
		}
		stdout, _, err := muster("", "fabric", "import", "-o", "csv", file)
		if err != nil {
			t.Fatal(err)
		}
		var sizes []string
		byPath := groups(t, stdout)
		for _, path := range slices.Sorted(maps.Keys(byPath)) {
			sizes = append(sizes, fmt.Sprint(path, "=", len(byPath[path])))
		}
		if got := strings.Join(sizes, " "); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(twoLeaves + "SwitchName=\"a b\" Nodes=r[1-2]n[01,03],\\\n n2\n")
	f.Add(topologyYAML)
	f.Add("BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n3\nBlockSizes=2,4")
	f.Add(dump("a mlx5_0>l1", "a mlx5_1>l2", "b>l3", "*l1>sp", "*l3>sp"))
	f.Fuzz(func(t *testing.T, file string) {
		table, _, err := muster(file, "fabric", "import", "-o", "csv", "-")
		if again, _, _ := muster(file, "fabric", "import", "-o", "csv", "-"); again != table || (err == nil) == (table == "") {
			t.Fatalf("got %q and %v, then %q", table, err, again)
		}
		for row := range strings.Lines(table) {
			cells := strings.Split(strings.TrimSuffix(row, "\n"), ",")
			faults := validation.IsDNS1123Subdomain(cells[0])
			for _, cell := range cells[1:] {
				faults = append(faults, validation.IsValidLabelValue(cmp.Or(cell, "?"))...)
			}
			if len(faults) > 0 {
				t.Fatalf("%q: %v", row, faults)
			}
		}
	})
}
