package cli_test

import (
	"strings"
	"testing"
)

const topologyYAML = `---
- topology: switches
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[0-1]
      - switch: s0
        nodes: n[1-2]

      - switch: s1
        nodes: n3
- topology: racks
  block:
    block_sizes: [2, 4]
    blocks:
      - block: 007
        nodes: n[1-2]
      - block: 008
        nodes: n3
- topology: anywhere
  flat: true
`

func editedYAML(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(topologyYAML) }

func TestImportReadsYAMLAsItsConf(t *testing.T) {
	const racks = "BlockName=007 Nodes=n[1-2]\nBlockName=008 Nodes=n3\nBlockSizes=2,4"
	_, afterRacks, _ := strings.Cut(topologyYAML, "- topology: racks")
	for name, c := range map[string]struct{ file, topology, conf, warning string }{
		"the default":     {file: topologyYAML, conf: twoLeaves, warning: `read the topology "switches", and left out these, which --topology can name: racks`},
		"by name":         {file: topologyYAML, topology: "racks", conf: racks},
		"the only one":    {file: "- topology: a\n  cluster_default: true\n  flat: {}\n- topology: racks" + afterRacks, conf: racks},
		"a prompt":        {file: "$ cat topology.yaml\n" + topologyYAML, conf: twoLeaves},
		"a prompt below":  {file: topologyYAML + "[root@ctl ~]# ", conf: twoLeaves},
		"in Markdown":     {file: "```yaml\n" + topologyYAML + "```\n", conf: twoLeaves},
		"CRLF, indented":  {file: editedYAML("\n", "\r\n  "), conf: twoLeaves},
		"no-break spaces": {file: editedYAML(" ", "\u00a0"), conf: twoLeaves},
		"lists of names":  {file: editedYAML("n[1-2]", "[n1, n2]", "s[0-1]", "s0, s1"), conf: twoLeaves},
		"capitals":        {file: editedYAML("nodes:", "Nodes:", "default: true", "default: Yes"), conf: twoLeaves},
		"sorted keys":     {file: editedYAML("- topology: switches\n  cluster_default: true", "- cluster_default: true\n  topology: switches"), conf: twoLeaves},
		"an alias":        {file: editedYAML("s1\n        nodes: n3", "s1\n        nodes: &last n3", "nodes: n3", "nodes: *last"), topology: "racks", conf: racks},
	} {
		want, _, _ := muster(c.conf, "fabric", "import", "-o", "csv", "-")
		got, stderr, err := muster(c.file, "fabric", "import", "-o", "csv", "--topology", c.topology, "-")
		if got != want || err != nil || !strings.Contains(stderr, c.warning) {
			t.Errorf("%s: got %s%s%v; want %s%s", name, got, stderr, err, want, c.warning)
		}
	}
}

func TestImportNamesTheFaultInYAML(t *testing.T) {
	for _, c := range []struct{ file, topology, want string }{
		{file: topologyYAML, topology: "anywhere", want: `: no tree or block topology is named "anywhere"; there are ["switches" "racks"]`},
		{file: editedYAML("default: true", "default: false"), want: `: no tree or block topology is the cluster's default; choose one of ["switches" "racks"]`},
		{file: editedYAML("default: true", "default: maybe"), want: `, line 3: cluster_default is "maybe"`},
		{file: editedYAML("racks", "switches"), want: `, line 13: the topology "switches" is already defined on line 2`},
		{file: editedYAML("children", "child"), want: `, line 7: the key "child" is none of switch, nodes, children`},
		{file: editedYAML("s[0-1]", "s[0-2]"), want: `, line 6: switch "s2" is not defined`},
		{file: editedYAML("n3", "n[3-"), want: ", line 12: nodes has a [ with no ]"},
		{file: editedYAML("n3", "{a: b}"), want: ", line 12: expected a plain value"},
		{file: editedYAML("n3", "n[1-1000000]"), want: ", line 11: this list takes the file past the limit"},
		{file: editedYAML("switch: s1", "switch:"), want: ", line 11: this item needs a name, as in 'switch: NAME'"},
		{file: editedYAML("[2, 4]", "[2, 6]"), topology: "racks", want: ", line 15: the block sizes have 6 after 2"},
		{file: editedYAML("      - switch: s1", "\t- switch: s1"), want: ": yaml: line "},
		{file: "- topology: t\n  tree:", want: ", line 2: expected the keys switches here"},
		{file: "- topology: t\n  tree: {switches: []}", want: `, line 1: the topology "t" has no switches`},
		{file: "- topology: t", want: `, line 1: the topology "t" needs exactly one of tree, block`},
		{file: "- topology: t\n  ring: {rings: []}", want: ": no topology is a tree or has blocks"},
	} {
		stdout, stderr, err := muster(c.file, "fabric", "import", "--topology", c.topology, "-")
		if stdout != "" || !strings.HasPrefix(stderr, "Error: standard input"+c.want) || err == nil {
			t.Errorf("got %q, %q; want %s", stdout, stderr, c.want)
		}
	}
}
