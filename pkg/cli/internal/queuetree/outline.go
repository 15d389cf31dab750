package queuetree

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Line is one queue of an outline.
type Line struct {
	Name string
	// Label is the name, with the branches that lead to it.
	Label string
	// Department is set if other lines are below it.
	Department bool
}

// Outline lists those queues and the ones above them, each before those below it. If there are tops, it lists none above those.
func (t Tree) Outline(names, tops []string) []Line {
	highest, children := sets.New[string](), map[string]sets.Set[string]{}
	for _, name := range names {
		path := t.Path(name)
		path = path[max(0, slices.IndexFunc(path, func(above string) bool { return slices.Contains(tops, above) })):]
		highest.Insert(path[0])
		for i, parent := range path[:len(path)-1] {
			if children[parent] == nil {
				children[parent] = sets.New[string]()
			}
			children[parent].Insert(path[i+1])
		}
	}
	var lines []Line
	var add func(name, branch, indent string)
	add = func(name, branch, indent string) {
		lines = append(lines, Line{name, branch + name, len(children[name]) > 0})
		for i, child := range sets.List(children[name]) {
			if i < len(children[name])-1 {
				add(child, indent+"├─ ", indent+"│  ")
			} else {
				add(child, indent+"└─ ", indent+"   ")
			}
		}
	}
	for _, top := range sets.List(highest) {
		add(top, "", "")
	}
	return lines
}
