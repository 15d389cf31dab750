package state

import "k8s.io/utils/ptr"

// A key gives one part of the engine a record of its own on every gang or pod, much as a plugin keeps its data in
// kube-scheduler's CycleState. The part leaves the key and the record's type unexported, so no other can reach them,
// and the record goes when its gang or pod does. Keys must be made while packages are initialised.

// GangKey finds a record of type T on a gang.
type GangKey[T any] struct{ index int }

// PodKey finds a record of type T on a pod.
type PodKey[T any] struct{ index int }

var gangKeys, podKeys int

// NewGangKey returns a key that differs from all others.
func NewGangKey[T any]() GangKey[T] {
	gangKeys++
	return GangKey[T]{gangKeys - 1}
}

// NewPodKey returns a key that differs from all others.
func NewPodKey[T any]() PodKey[T] {
	podKeys++
	return PodKey[T]{podKeys - 1}
}

// Of returns the gang's record, which starts as the zero value.
func (k GangKey[T]) Of(g *Gang) *T { return record[T](&g.records, k.index, gangKeys) }

// Peek returns a copy of the gang's record. It makes none for a gang that has none, so it suits a record that few gangs need.
func (k GangKey[T]) Peek(g *Gang) (value T) {
	return ptr.Deref(k.existing(g), value)
}

// Reset sets the gang's record back to the zero value, if it has one.
func (k GangKey[T]) Reset(g *Gang) {
	if r := k.existing(g); r != nil {
		var zero T
		*r = zero
	}
}

func (k GangKey[T]) existing(g *Gang) *T {
	if g.records == nil {
		return nil
	}
	r, _ := g.records[k.index].(*T)
	return r
}

// Of returns the pod's record, which starts as the zero value.
func (k PodKey[T]) Of(p *Pod) *T { return record[T](&p.records, k.index, podKeys) }

func record[T any](records *[]any, index, count int) *T {
	if *records == nil {
		*records = make([]any, count)
	}
	r, found := (*records)[index].(*T)
	if !found {
		r = new(T)
		(*records)[index] = r
	}
	return r
}
