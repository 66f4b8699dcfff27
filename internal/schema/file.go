package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFileBytes leaves room to list 100,000 start offsets.
const maxFileBytes = 4 << 20

// ReadFile decodes a file that holds one YAML document, or none. Its errors do not name the file.
func ReadFile[T any](path string) (cfg T, _ error) {
	text, err := readLimited(path)
	if err != nil {
		return cfg, err
	}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		doc, err := nextDocument[T](documents)
		switch {
		case errors.Is(err, io.EOF):
			return cfg, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The parser's own message repeats the value, which may be a password.
			return cfg, errors.New("a value starts with * but names no YAML anchor; put quotes around it")
		case err != nil:
			return cfg, explainSyntax(text, err)
		case doc != nil && found:
			return cfg, errors.New("the file has more than one YAML document; remove the --- between them")
		case doc != nil:
			cfg, found = *doc, true
		}
	}
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err == nil && len(text) > maxFileBytes {
		err = errors.New("a config file may have 4 MiB at most")
	}
	return text, err
}

// nextDocument returns nil for an empty document.
func nextDocument[T any](documents *yaml.Decoder) (doc *T, _ error) {
	var node yaml.Node
	if err := documents.Decode(&node); err != nil {
		return nil, err
	}
	if err := prepare(&node); err != nil {
		return nil, err
	}
	err := node.Decode(&doc)
	return doc, err
}

// explainSyntax adds to the parser's error the first line with a mistake that is common in pasted text.
func explainSyntax(text []byte, err error) error {
	if !strings.HasPrefix(err.Error(), "yaml: ") {
		return err
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimLeft(line, " ")
		switch {
		case strings.HasPrefix(line, "\t"):
			return fmt.Errorf("%w; line %d is indented with a tab: use spaces", err, i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w; line %d is a Markdown fence: remove it", err, i+1)
		case strings.Contains(line, ":\u00a0"):
			return fmt.Errorf("%w; line %d has a no-break space after its colon: use a plain one", err, i+1)
		}
	}
	return err
}

// widestMapping is the most keys that the YAML decoder is given in one mapping.
const widestMapping = 256

// prepare readies a parsed document for the YAML decoder, which compares every key
// of a mapping with every other, and writes a message for each equal pair. So
// repeated keys are refused here, and a wide mapping becomes a merge of narrow ones.
func prepare(n *yaml.Node) error {
	for _, child := range n.Content {
		if err := prepare(child); err != nil {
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
		lines[key.Value] = key.Line
		if key.ShortTag() == "!!merge" {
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
