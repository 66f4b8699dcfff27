package troupe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/troupe-go/troupe/internal/schema"
)

// maxConfigBytes leaves room to list 100,000 start offsets.
const maxConfigBytes = 4 << 20

// LoadConfig reads a YAML file and validates it. An unknown key is an error.
// ${VAR} inside a value is replaced by that environment variable, which must be
// set; $${VAR} is left as ${VAR}.
//
// What only a consumer needs (a group, and something to read) is checked by Run
// and Start, so that the code can still add it.
func LoadConfig(path string) (Config, error) {
	cfg, err := loadConfig(path)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

func loadConfig(path string) (cfg Config, err error) {
	file, err := os.Open(path)
	if err != nil {
		return cfg, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return cfg, err
	}
	if len(text) > maxConfigBytes {
		return cfg, errors.New("a config file may have 4 MiB at most")
	}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		doc, err := nextDocument(documents)
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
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
	problems := schema.Problems{}
	cfg.resolved(&problems)
	return cfg, errors.Join(problems...)
}

// explainSyntax adds to the parser's error the first line with a slip that pasting often brings.
func explainSyntax(text []byte, err error) error {
	if !strings.HasPrefix(err.Error(), "yaml: ") {
		return err
	}
	for i, line := range strings.Split(string(text), "\n") {
		switch line = strings.TrimLeft(line, " "); {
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

func nextDocument(documents *yaml.Decoder) (doc *Config, err error) {
	var node yaml.Node
	if err = documents.Decode(&node); err == nil {
		err = tame(&node)
	}
	if err == nil {
		err = node.Decode(&doc)
	}
	return doc, err
}

// UnmarshalYAML sets the fields that the YAML mentions, by the rules of [LoadConfig].
func (c *Config) UnmarshalYAML(unmarshal func(any) error) error {
	var node schema.Node
	if err := unmarshal(&node); err != nil {
		return err
	}
	var problems schema.Problems
	schema.Decode(&problems, node, c)
	return errors.Join(problems...)
}
