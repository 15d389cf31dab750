// Package documents reads Kubernetes objects from files of YAML or JSON.
package documents

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/textfile"
)

// Object is a document, or an item of one that is a list.
type Object struct {
	// TypeMeta is set even where the item left it to its list.
	metav1.TypeMeta
	// Source says where it was read.
	Source string
	JSON   json.RawMessage
}

// Read returns the objects of those files, none of which may be empty or exceed the limit. The path - is stdin.
func Read(paths []string, stdin io.Reader, maxBytes int) (objects []Object, err error) {
	for _, path := range paths {
		found, err := readFile(path, stdin, maxBytes)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func readFile(path string, in io.Reader, maxBytes int) (objects []Object, err error) {
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	text, err := textfile.Read(in, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// As with kubectl, a comment in another encoding does no harm.
	documents, err := Split([]byte(strings.ToValidUTF8(text, "\ufffd")))
	if err != nil {
		return nil, fmt.Errorf("%s, document %d: %w", path, len(documents)+1, err)
	} else if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	for i, document := range documents {
		found, err := Flatten(fmt.Sprintf("%s, document %d", path, i+1), document)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Split returns each document as JSON, and with an error those before it. One that has only comments does not count.
// It refuses a repeated key in YAML, which is how the outputs of two commands look when no --- parts them.
func Split(text []byte) ([]json.RawMessage, error) {
	if utilyaml.IsJSONBuffer(text) {
		documents, err := splitJSON(text)
		// YAML too may begin with a brace.
		mayBeYAML := len(documents) == 0 || bytes.Contains(text, []byte("\n---"))
		if err == nil || !mayBeYAML {
			return documents, err
		}
	}
	return splitYAML(text)
}

var onlyComments = regexp.MustCompile(`^(\s|#.*)*$`)

func splitJSON(text []byte) (documents []json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var document json.RawMessage
		rest := text[decoder.InputOffset():]
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) || err != nil && onlyComments.Match(rest) {
			return documents, nil
		}
		if err != nil {
			return documents, err
		}
		documents = append(documents, document)
	}
}

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

func splitYAML(text []byte) (documents []json.RawMessage, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		source, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return documents, err
		}
		document, err := yaml.YAMLToJSONStrict(source)
		switch {
		case err != nil && tabIndent.Match(source) && !utilyaml.IsJSONBuffer(source):
			return documents, fmt.Errorf("%w; YAML is indented with spaces, and this has tabs", err)
		case err != nil:
			return documents, err
		case string(document) != "null":
			documents = append(documents, document)
		}
	}
}

// Flatten returns the object that a document of JSON is, or the items that it lists.
func Flatten(source string, document []byte) ([]Object, error) {
	return flatten(source, document, metav1.TypeMeta{})
}

// flatten gives the items of a list the type that it implies, if they state none.
func flatten(source string, document []byte, implied metav1.TypeMeta) (objects []Object, err error) {
	var o struct {
		metav1.TypeMeta `json:",inline"`
		Items           []json.RawMessage `json:"items"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(document, &o); err != nil {
		return nil, fmt.Errorf("%s is not a Kubernetes object: it must be a map with an apiVersion and a kind", source)
	}
	o.APIVersion, o.Kind = cmp.Or(o.APIVersion, implied.APIVersion), cmp.Or(o.Kind, implied.Kind)
	if o.APIVersion == "" || o.Kind == "" {
		return nil, fmt.Errorf("%s needs an apiVersion and a kind", source)
	}
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	if !isList {
		return []Object{{o.TypeMeta, source, document}}, nil
	}
	for i, item := range o.Items {
		found, err := flatten(fmt.Sprintf("%s, item %d", source, i+1), item, metav1.TypeMeta{APIVersion: o.APIVersion, Kind: itemKind})
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
