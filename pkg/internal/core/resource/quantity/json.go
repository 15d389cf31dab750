package quantity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	jsonfields "k8s.io/apimachinery/third_party/forked/golang/json"
)

var (
	quantityType    = reflect.TypeFor[resource.Quantity]()
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
)

// CheckJSON applies Check to each value that decoding the document into the target would parse as a quantity. Call
// it before decoding. It goes by the target's fields, since a label or an argument such as 1e-300 is no quantity.
// It does not look into a type that decodes itself, and leaves every other fault for the decoding to report.
func CheckJSON(document []byte, target any) error {
	return checkValue(document, reflect.TypeOf(target), "")
}

func checkValue(value []byte, into reflect.Type, path string) error {
	for into.Kind() == reflect.Pointer {
		into = into.Elem()
	}
	switch kind := into.Kind(); {
	case into == quantityType:
		// Quantity, too, takes the text between the quotation marks with its escapes as they are.
		err := Check(strings.Trim(string(value), `"`))
		if err != nil {
			return fmt.Errorf("%.200s: %w", strings.TrimPrefix(path, "."), err)
		}
	case reflect.PointerTo(into).Implements(unmarshalerType):
	case kind == reflect.Struct, kind == reflect.Map, kind == reflect.Slice:
		return checkMembers(value, into, path)
	}
	return nil
}

// checkMembers reads an object or a list token by token: a map would hide the first value of a repeated key.
func checkMembers(value []byte, into reflect.Type, path string) error {
	opening := json.Delim('{')
	if into.Kind() == reflect.Slice {
		opening = '['
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	first, _ := decoder.Token()
	for i := 0; first == opening && decoder.More(); i++ {
		memberType, memberPath := nextMember(decoder, into, path, i)
		var member json.RawMessage
		_ = decoder.Decode(&member)
		if member == nil {
			break // Malformed JSON is refused before any of it is decoded.
		}
		if memberType == nil {
			continue
		}
		err := checkValue(member, memberType, memberPath)
		if err != nil {
			return err
		}
	}
	return nil
}

// nextMember reads the key of the next member, if it has one. The type is nil for a field that the struct lacks.
func nextMember(decoder *json.Decoder, container reflect.Type, path string, index int) (reflect.Type, string) {
	if container.Kind() == reflect.Slice {
		return container.Elem(), fmt.Sprintf("%s[%d]", path, index)
	}
	token, _ := decoder.Token()
	key, _ := token.(string)
	if container.Kind() == reflect.Map {
		return container.Elem(), path + "[" + key + "]"
	}
	field, _, _, _ := jsonfields.LookupPatchMetadataForStruct(container, key)
	return field, path + "." + key
}
