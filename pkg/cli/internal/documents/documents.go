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
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/bounded"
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
	text, err := bounded.ReadAll(in, maxBytes)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	documents, err := split(text)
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

// split returns each document as JSON, and with an error those before it. It refuses a repeated key, which is how the
// outputs of two commands look when no --- parts them.
func split(text []byte) (documents []json.RawMessage, err error) {
	for values := json.NewDecoder(bytes.NewReader(text)); utilyaml.IsJSONBuffer(text); {
		var value json.RawMessage
		if err := values.Decode(&value); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil && len(documents) > 0 && !bytes.Contains(text, []byte("\n---")) {
			return documents, err
		} else if err != nil {
			documents = nil
			break
		}
		documents = append(documents, value)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err != nil {
			return documents, err
		} else if string(document) != "null" {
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
	if o.APIVersion, o.Kind = cmp.Or(o.APIVersion, implied.APIVersion), cmp.Or(o.Kind, implied.Kind); o.APIVersion == "" || o.Kind == "" {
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
