package engine

import (
	"reflect"
	"strings"
	"time"
	"unsafe"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The parts of the engine keep their state private. These few tests of leaks and of effort look at it all the same.

// remembered counts the values of a type, such as "state.Pod", that can be reached from the engine by pointers.
func remembered(e *Engine, kind string) int { return len(pathsTo(e, kind)) }

// pathsTo says through which fields each is reached.
func pathsTo(e *Engine, kind string) (paths []string) {
	seen := map[reflect.Type]sets.Set[uintptr]{}
	var visit func(reflect.Value, []string)
	visit = func(v reflect.Value, path []string) {
		switch v.Kind() {
		case reflect.Pointer:
			// The driver's rules lead out of the engine, to the test's own world.
			if v.IsNil() || seen[v.Type()].Has(v.Pointer()) || v.Type() == reflect.TypeFor[*testRules]() {
				return
			}
			if seen[v.Type()] == nil {
				seen[v.Type()] = sets.New[uintptr]()
			}
			seen[v.Type()].Insert(v.Pointer())
			if v.Type().Elem().String() == kind {
				paths = append(paths, strings.Join(path, "."))
			}
			visit(v.Elem(), path)
		case reflect.Interface:
			visit(v.Elem(), path)
		case reflect.Struct:
			if strings.Contains(v.Type().PkgPath(), "/core/engine") {
				for i := range v.NumField() {
					visit(v.Field(i), append(path, v.Type().Field(i).Name))
				}
			}
		case reflect.Slice, reflect.Array, reflect.Map:
			for key, value := range v.Seq2() {
				visit(key, path)
				visit(value, path)
			}
		default:
		}
	}
	visit(reflect.ValueOf(e), nil)
	return paths
}

func fieldAt(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		v = reflect.Indirect(v).FieldByName(name)
	}
	return v
}

func private[T any](part *T, path ...string) reflect.Value {
	return fieldAt(reflect.ValueOf(part), path...)
}

func privateLen[T any](part *T, path ...string) int { return private(part, path...).Len() }

func privateTime(pointer reflect.Value, path ...string) time.Time {
	return *(*time.Time)(unsafe.Pointer(fieldAt(pointer, path...).UnsafeAddr()))
}
