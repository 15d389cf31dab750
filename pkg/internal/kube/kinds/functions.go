package kinds

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has the functions that expressions may call besides CEL's own.

var jvmSize = regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) *([bkmgt]?)i?b?$`)

// mebibytes reads a size as Spark and Flink write it, where every unit is binary. The second argument is the unit of a bare number.
func mebibytes(size, bare ref.Val) ref.Val {
	parts := jvmSize.FindStringSubmatch(strings.ToLower(strings.TrimSpace(fmt.Sprint(size))))
	if parts == nil {
		return types.NewErr("%.40q is not a size, such as 512m or 4g", size)
	}
	amount, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits only numbers.
	for range strings.Index("bkmgt", cmp.Or(parts[2], fmt.Sprint(bare))) {
		amount *= 1 << 10
	}
	return types.Int(amount / (1 << 20))
}

// merged joins a list of maps, and the later ones win. transformMapEntry would fail on a key that two of them have.
func merged(list ref.Val) ref.Val {
	all := map[ref.Val]ref.Val{}
	for parts := list.(traits.Lister).Iterator(); parts.HasNext() == types.True; {
		part, isMap := parts.Next().(traits.Mapper)
		if !isMap {
			return types.NewErr("merged takes a list of maps")
		}
		for names := part.Iterator(); names.HasNext() == types.True; {
			name := names.Next()
			all[name] = part.Get(name)
		}
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, all)
}

// fromJSON reads an annotation whose value is JSON.
func fromJSON(text ref.Val) ref.Val {
	var value structpb.Value
	err := value.UnmarshalJSON(fmt.Append(nil, text))
	if err != nil {
		return types.NewErr("%.40q is not JSON", text)
	}
	return types.DefaultTypeAdapter.NativeToValue(&value)
}

// pathTo takes a map of entries by name, each of which may name its `parent`, and lists those from the outermost down to one of them.
func pathTo(entries, name ref.Val) ref.Val {
	byName, isMap := entries.(traits.Mapper)
	if !isMap {
		return types.NewErr("pathTo takes a map")
	}
	var path []ref.Val
	for entry, found := byName.Find(name); found; entry, found = byName.Find(name) {
		fields, isMap := entry.(traits.Mapper)
		if !isMap || len(path) == workload.MaxSubgroupDepth {
			return types.NewErr("%.63q is nested more than %d deep, or within itself", name, workload.MaxSubgroupDepth)
		}
		path = slices.Insert(path, 0, entry)
		name, found = fields.Find(types.String("parent"))
		if !found {
			break
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, path)
}
