package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// gpuType is a site's own name for a GPU model, such as a100.
type gpuType string

// usage is what a job had on all its nodes together.
type usage struct {
	gpus        MilliGPUs
	cpu, memory resource.Quantity
	// nodes is 0 where the row does not say.
	nodes int
	// types are those that the job is tied to.
	types []gpuType
	// shared is set by shards and MPS, whose counts for a whole GPU are in Slurm's configuration.
	shared bool
}

// tres is one cell of trackable or generic resources.
type tres struct {
	cpus, bytes, nodes float64
	// gpus counts devices of every type, so the typed counts are part of it, wherever Slurm tracks both.
	gpus   float64
	typed  map[gpuType]float64
	shared bool
}

const mebibyte = 1 << 20

var slurmAmount = regexp.MustCompile(`^(\d{1,15}(?:\.\d+)?)([KMGTP]?)$`)

// parseAmount reads a number whose suffix is a power of 1,024, as Slurm's are even for nodes. bare is the unit of one without.
func parseAmount(text string, bare float64) (float64, bool) {
	parts := slurmAmount.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return 0, false
	}
	if parts[2] != "" {
		bare = math.Pow(1024, float64(1+strings.Index("KMGTP", parts[2])))
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	return number * bare, err == nil
}

// gresGPU is the number that some releases print in AllocGRES for the name gpu.
const gresGPU = "7696487"

// gresAsTRES rewrites gpu:a100:2 as gres/gpu:a100=2. Both count for the whole job.
func gresAsTRES(item string) string {
	parts, count := strings.Split(item, ":"), "1"
	if _, counted := parseAmount(parts[len(parts)-1], 1); counted && len(parts) > 1 {
		parts, count = parts[:len(parts)-1], parts[len(parts)-1]
	}
	if parts[0] == gresGPU {
		parts[0] = "gpu"
	}
	return "gres/" + strings.Join(parts, ":") + "=" + count
}

func (r *row) tres(f field) (t tres) {
	for item := range strings.FieldsFuncSeq(strings.ToLower(r.text(f)), func(c rune) bool { return c == ',' }) {
		item = strings.TrimSpace(item)
		if f == sacctAllocGRES || f == sacctReqGRES {
			if strings.HasPrefix(item, "per_") {
				r.refuse(f, "does not count for the whole job; "+sacctAdvice)
			}
			item = gresAsTRES(item)
		}
		name, text, paired := strings.Cut(item, "=")
		name, kind, _ := strings.Cut(name, ":")
		amount := func(bare float64) float64 {
			value, ok := parseAmount(text, bare)
			if !ok {
				r.refuse(f, "has no amount for "+name)
			}
			return value
		}
		switch {
		case !paired:
			r.refuse(f, "is not a list such as cpu=8,gres/gpu=1,mem=64G,node=1")
		case name == "cpu":
			t.cpus = amount(1)
		case name == "mem":
			t.bytes = amount(mebibyte)
		case name == "node":
			t.nodes = amount(1)
		case name == "gres/gpu" && kind == "":
			t.gpus = amount(1)
		case name == "gres/gpu":
			if t.typed == nil {
				t.typed = map[gpuType]float64{}
			}
			t.typed[gpuType(kind)] += amount(1)
		case name == "gres/shard", name == "gres/mps":
			t.shared = t.shared || amount(1) > 0
		}
	}
	return t
}

var migProfile = regexp.MustCompile(`\dg\.\d+gb.*`)

// worth counts a MIG instance as its part of a GPU, though Slurm counts it as one.
func (t tres) worth() float64 {
	var typed, worth float64
	for kind, count := range t.typed {
		each := currency.Whole
		product := currency.Product(strings.ToUpper(strings.Join(words(string(kind)), "-")))
		if slice, cut := product.Slice(migProfile.FindString(string(kind))); cut {
			each = slice
		}
		typed, worth = typed+count, worth+count*float64(each)
	}
	return worth + max(0, t.gpus-typed)*float64(GPU)
}

// readUsage takes each amount from the first column that has it, so what was allocated goes before what was asked for.
func readUsage(r *row) (use usage) {
	var cpus, bytes, nodes, gpus float64
	var typed map[gpuType]float64
	for _, f := range sacctResources {
		t := r.tres(f)
		cpus, bytes, nodes, gpus = cmp.Or(cpus, t.cpus), cmp.Or(bytes, t.bytes), cmp.Or(nodes, t.nodes), cmp.Or(gpus, t.worth())
		use.shared = use.shared || t.shared
		// An allocation names the type that the job happened to get. Only a request shows whether it minded.
		if f == sacctReqTRES && r.text(f) != "" || typed == nil && f != sacctReqGRES {
			typed = t.typed
		}
	}
	if f := r.first(sacctResources); r.text(f) == "" && (r.table.has(sacctAllocTRES) || r.table.has(sacctReqTRES)) {
		r.fail(f, errors.New("is empty, though the job ran"))
	}
	nodes, cpus = cmp.Or(nodes, r.count(r.first(sacctNodes))), cmp.Or(cpus, r.count(r.first(sacctCPUs)))
	if bytes == 0 {
		bytes = r.requestedMemory(max(nodes, 1), cpus)
	}
	if nodes > keys.MaxGangSize || gpus > keys.MaxGangSize*MaxNodeGPUs*float64(GPU) || cpus > maxQuantity/1000 || bytes > maxQuantity {
		r.failAt("", fmt.Errorf("the job is past the limit of %d nodes, or has more than so many could hold", keys.MaxGangSize))
		return usage{}
	}
	use.gpus, use.nodes, use.types = MilliGPUs(gpus), int(nodes), sets.List(sets.KeySet(typed))
	use.cpu, use.memory = *resource.NewQuantity(int64(cpus), resource.DecimalSI), *resource.NewQuantity(int64(bytes), resource.BinarySI)
	return use
}

// count is 0 for an empty cell.
func (r *row) count(f field) float64 {
	if count, ok := parseAmount(r.text(f), 1); ok && strings.ContainsAny(r.text(f), "Kk") {
		return math.Round(count)
	}
	return float64(r.integer(f, 0, math.MaxInt32, 0))
}

// requestedMemory reads ReqMem, which older releases give for each node or each CPU, and mark with n or c.
func (r *row) requestedMemory(nodes, cpus float64) float64 {
	text := r.text(sacctReqMem)
	if text == "" || strings.HasSuffix(text, "?") {
		return 0
	}
	times := 1.0
	if each, found := strings.CutSuffix(text, "n"); found {
		text, times = each, nodes
	} else if each, found := strings.CutSuffix(text, "c"); found {
		text, times = each, cpus
	}
	bytes, ok := parseAmount(text, mebibyte)
	if !ok {
		r.refuse(sacctReqMem, "is not an amount of memory such as 64G, 4000Mc or 64Gn")
	}
	return bytes * times
}

// typeMatcher finds the products that GPU types stand for.
type typeMatcher struct {
	fleet []Product
	known map[gpuType][]Product
}

func newTypeMatcher(fleet *Fleet) *typeMatcher {
	return &typeMatcher{fleet: fleet.Products(), known: map[gpuType][]Product{}}
}

var word = regexp.MustCompile(`[a-z0-9]+`)

func words(name string) []string { return word.FindAllString(strings.ToLower(name), -1) }

// products is nil, for any, unless every type has a match.
func (m *typeMatcher) products(types []gpuType) []Product {
	var products []Product
	for _, kind := range types {
		if _, asked := m.known[kind]; !asked {
			m.known[kind] = m.match(kind)
		}
		if m.known[kind] == nil {
			return nil
		}
		products = append(products, m.known[kind]...)
	}
	slices.Sort(products)
	return slices.Compact(products)
}

// match goes by whole words, so that a100 is NVIDIA-A100-SXM4-80GB and a10 is not. The same words are the best match.
func (m *typeMatcher) match(kind gpuType) []Product {
	var same, alike []Product
	own := sets.New(words(migProfile.ReplaceAllString(string(kind), ""))...)
	for _, product := range m.fleet {
		switch other := sets.New(words(string(product))...); {
		case len(own) == 0 || len(other) == 0:
		case own.Equal(other):
			same = append(same, product)
		case own.IsSuperset(other) || other.IsSuperset(own):
			alike = append(alike, product)
		}
	}
	if same != nil {
		return same
	}
	return alike
}
