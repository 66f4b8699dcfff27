package troupe

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// widestMapping is the most keys that the YAML decoder is given in one mapping.
const widestMapping = 256

// tame readies a parsed document for the YAML decoder, which compares every key
// of a mapping with every other, and writes a message for each equal pair. So
// repeated keys are refused here, and a wide mapping becomes a merge of narrow ones.
func tame(n *yaml.Node) error {
	for _, child := range n.Content {
		if err := tame(child); err != nil {
			return err
		}
	}
	if n.Kind != yaml.MappingNode {
		return nil
	}
	lines := map[string]int{}
	var own, merge []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: this key is already defined at line %d", key.Line, first)
		}
		if lines[key.Value] = key.Line; key.ShortTag() == "!!merge" {
			merge = append(merge, pair...)
		} else {
			own = append(own, pair...)
		}
	}
	if len(lines) > widestMapping {
		parts := &yaml.Node{Kind: yaml.SequenceNode}
		// The earlier part of a merge wins, so what the mapping itself merges comes last.
		for part := range slices.Chunk(append(own, merge...), 2*widestMapping) {
			parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
		}
		n.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
	}
	return nil
}
