package smi_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/smi"
)

const (
	header = "\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n"
	gpu0   = "GPU0\t X \tNV4\tSYS\tPXB\t0-7,16-23\t0\t\tN/A\n"
	gpu1   = "GPU1\tNV4\t X \tSYS\tNODE\t0-7,16-23\t0\t\tN/A\n"
	gpu2   = "GPU2\tSYS\tSYS\t X \tSYS\t8-15,24-31\t1\t\tN/A\n"
	nic0   = "NIC0\tPXB\tNODE\tSYS\t X \t\t\t\n"
	saved  = header + gpu0 + gpu1 + gpu2 + nic0
	legend = "\nLegend:\n\n  X    = Self\n  SYS  = Across sockets (e.g., UPI)\n  NV#  = So many NVLinks\n\nNIC Legend:\n\n  NIC0: mlx5_0\n"
)

func edited(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(saved) }

func TestReadTakesWhatUsersSave(t *testing.T) {
	type distances = []v1alpha1.Distance
	want := &v1alpha1.GPUNodeStatus{
		GPUs: []v1alpha1.GPU{
			{Index: 0, NUMANode: new(0), NVLinks: []int{0, 4, 0}, PCIe: distances{"X", "", "SYS"}, NICs: distances{"PXB"}},
			{Index: 1, NUMANode: new(0), NVLinks: []int{4, 0, 0}, PCIe: distances{"", "X", "SYS"}, NICs: distances{"NODE"}},
			{Index: 2, NUMANode: new(1), NVLinks: []int{0, 0, 0}, PCIe: distances{"SYS", "SYS", "X"}, NICs: distances{"SYS"}},
		},
		NICs: []v1alpha1.NIC{{Name: "NIC0"}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edited("\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"as written":             saved + legend,
		"spaces":                 edited("\t", "    "),
		"from srun --label":      "0: " + strings.ReplaceAll(saved+legend, "\n", "\n0: "),
		"quoted in a mail":       "> " + strings.ReplaceAll(saved+legend, "\n", "\n> "),
		"no-break spaces":        edited("\t", "\u00a0 "),
		"underlined":             edited("\tGPU0", "\t\x1b[4mGPU0", "ID\n", "ID\x1b[0m\n"),
		"underlined, pasted":     edited("\tGPU0", "\t[4mGPU0", "ID\n", "ID[0m\n"),
		"byte-order mark":        "\ufeff" + saved,
		"UTF-16 with CRLF":       utf16,
		"CR":                     edited("\n", "\r"),
		"prompt and title":       "GPU0 is slow on caf\xe9\nnode1 GPU0\n$ nvidia-smi topo -m\n" + saved + "$ ",
		"blank and indented":     edited("\n", "\n\t\n    "),
		"no last line end":       strings.TrimSpace(saved),
		"lower case":             strings.ToLower(saved + legend),
		"semicolons":             edited("\t", ";") + ";;;\n",
		"commas":                 edited("\t", ",", "0-7,16-23", `"0-7,16-23"`, "8-15,24-31", `"8-15,24-31"`) + ",,,\nNIC0: mlx5_0,,\n",
		"commas, no quotes":      edited("\t", ","),
		"lists split":            edited(",", ", "),
		"label in the corner":    "Device" + saved,
		"Markdown":               strings.Replace(edited("\t", " | "), "\n", "\n|---|---|\n", 1),
		"rows in other order":    header + nic0 + gpu2 + gpu0 + gpu1,
		"header repeated":        header + gpu0 + header + gpu1 + gpu2 + nic0,
		"SOC":                    edited("SYS", "SOC"),
		"NUMA as a list":         edited("\t0\t\tN/A", "\t0,2-5\t\t6", "\t1\t\tN/A", "\t1,7-9\t\t10"),
		"NUMA as N/A":            edited("\t0\t", "\tN/A\t", "\t1\t", "\tN/A\t"),
		"no NUMA column":         edited("\tNUMA Affinity\tGPU NUMA ID", "", "\t0\t\tN/A", "", "\t1\t\tN/A", ""),
		"CPUs of another pod":    edited("8-15,24-31", ""),
		"two GPUs joined":        edited("GPU0\tGPU1", "GPU0GPU1"),
		"a GPU and a NIC joined": edited("GPU2\tNIC0", "GPU2NIC0"),
		"all titles joined":      strings.ReplaceAll(header, "\t", "") + gpu0 + gpu1 + gpu2 + nic0,
		"cells joined":           edited("NV4\tSYS", "NV4SYS", "SYS\tNODE", "SYSNODE", "SYS\t8-15", "SYS8-15"),
		"columns out of order":   "GPU2 NIC0 GPU0 GPU1 CPU Affinity\nGPU0 SYS PXB X NV4 0-7\nGPU1 SYS NODE NV4 X 0-7\nGPU2 X SYS SYS SYS 8-15\nNIC0 SYS X PXB NODE",
	} {
		got, err := smi.Read("f", strings.NewReader(text))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: error %v, and (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestReadTakesNICsByName(t *testing.T) {
	for _, name := range []string{"mlx5_0", "mlx5_bond_1", "bnxt_re0", "ibp26s0"} {
		for _, text := range []string{edited("NIC0", name), edited("\tNIC0\t", name, "NIC0", name)} {
			got, err := smi.Read("f", strings.NewReader(text))
			if err != nil || len(got.GPUs) != 3 || len(got.NICs) != 1 || !strings.EqualFold(got.NICs[0].Name, name) {
				t.Errorf("%q: got %v, %v", text, got, err)
			}
		}
	}
}

func TestReadNamesTheFault(t *testing.T) {
	var wide strings.Builder
	for i := range 65 {
		fmt.Fprint(&wide, " GPU", i)
	}
	for want, text := range map[string]string{
		"f: empty":                          " \n\n",
		"f: no header such as":              gpu0 + gpu1 + gpu2 + nic0,
		"f: larger than the limit of 1 MiB": saved + strings.Repeat("\n", smi.MaxFileBytes),
		"f, line 1: the header has 65 GPUs; the limit is 64":                                         wide.String(),
		"f, line 1: the header has GPU1 twice":                                                       edited("\tGPU2", "\tGPU1"),
		`f, line 1: the header has "?" where the name of a GPU`:                                      edited("\tNIC0", "\t?"),
		"f, line 1: the matrix ends with no row for GPU0":                                            header,
		"f, line 4: the matrix ends with no row for GPU1":                                            header + gpu0 + gpu2 + nic0 + legend,
		"f, line 4: the matrix ends with no row for NIC0":                                            header + gpu0 + gpu1 + gpu2,
		"f, line 3: the row of GPU1 is cut off after 1 of its":                                       header + gpu0 + "GPU1\tNV4",
		"f, line 3: the last row is cut off in its affinities":                                       "GPU0 GPU1 CPU Affinity NUMA Affinity\nGPU0 X PIX 0-7 0\nGPU1 PIX X 0-",
		`f, line 2: GPU0 to GPU1 is "NV", which is none of`:                                          edited("NV4", "NV"),
		"f, line 2: GPU0 to GPU0 is PIX; X belongs":                                                  edited(" X ", "PIX"),
		"f, line 2: GPU0 to NIC0 is NV1, but NVLink joins only":                                      edited("PXB", "NV1"),
		"f, line 2: the row of GPU0 has more links than the 4":                                       edited("PXB", "PXB\tSYS"),
		"f, line 3: the row on line 2 seems to run on here":                                          edited("PXB\t0-7,", "PXB\t0-7\n,"),
		"f, line 4: the row has more cells than the header":                                          edited("\t1\t", "\t1\t0\t"),
		`f, line 4: the row of GPU2 has "ONE" where an affinity`:                                     edited("\t1\t", "\tone\t"),
		`f, line 4: the row "GPU3" has no column`:                                                    edited("\nGPU2", "\nGPU3"),
		"f, line 7: GPU0 already has a row, on line 2":                                               saved + saved,
		"f, line 2: the row of GPU0 does not part its cells":                                         header + "GPU0,X,NV4,SYS,PXB",
		"f, line 3: the matrix is asymmetric: GPU1 to GPU0 is NV2, but line 2 has NV4 the other way": edited("GPU1\tNV4", "GPU1\tNV2"),
	} {
		if _, err := smi.Read("f", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReadRefusesEveryCut(t *testing.T) {
	oneLine := regexp.MustCompile(`^f(, line \d)?: .+$`)
	for end := range len(strings.TrimRight(saved, " \t\n")) {
		if _, err := smi.Read("f", strings.NewReader(saved[:end])); !oneLine.MatchString(fmt.Sprint(err)) {
			t.Errorf("cut after %d bytes: got %v", end, err)
		}
	}
}
