// Package treepath finds what there is to kill in a consumer's tree.
package treepath

import (
	"slices"

	"github.com/troupe-go/troupe/supervisor"
)

// All returns the path of every actor and supervisor.
func All(root supervisor.Node) []string {
	paths := []string{root.Name}
	for _, child := range root.Children {
		for _, path := range All(child) {
			paths = append(paths, root.Name+"/"+path)
		}
	}
	return paths
}

// Fatal reports whether killing a path ends the consumer: it is the root, or the supervisor of one of its subtrees.
func Fatal(path string) bool {
	return slices.Contains([]string{"consumer", "consumer/cluster", "consumer/fetchers", "consumer/shares", "consumer/member"}, path)
}

// Restartable returns the paths that are not Fatal.
func Restartable(root supervisor.Node) []string { return slices.DeleteFunc(All(root), Fatal) }
