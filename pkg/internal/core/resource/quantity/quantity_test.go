package quantity

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
)

func TestWhatWouldTakeHoursIsRefused(t *testing.T) {
	for text, want := range map[string]error{
		"1e999999999":             ErrExponent,
		"1e-999999999":            ErrExponent,
		"-0.E+0999999999":         ErrExponent,
		"e999999999":              ErrExponent,
		"\u00a01e-999999999\n":    ErrExponent,
		"1e100":                   ErrExponent,
		strings.Repeat("9", 5000): ErrTooLong,
		"1e99":                    nil,
		"1e-099":                  nil,
		"2Ei":                     nil,
	} {
		_, err := Parse(text)
		if !errors.Is(err, want) || len(fmt.Sprint(err)) > 100 {
			t.Errorf("%.30q gave %.200v, want %v", text, err, want)
		}
	}
}

func TestClampIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		digits, exponent := rapid.Int64().Draw(t, "digits"), rapid.IntRange(-30, 30).Draw(t, "exponent")
		ceiling := rapid.Int64Range(1, 1<<62).Draw(t, "ceiling")
		thousandths, _ := new(big.Rat).SetString(fmt.Sprintf("%de%d", digits, exponent+3))
		want, rest := new(big.Int).DivMod(thousandths.Num(), thousandths.Denom(), new(big.Int))
		want.Add(want, big.NewInt(int64(rest.Sign())))
		switch {
		case digits <= 0:
			want.SetInt64(0)
		case want.Cmp(big.NewInt(ceiling)) > 0:
			want.SetInt64(ceiling)
		}
		got := Clamp(resource.MustParse(fmt.Sprintf("%de%d", digits, exponent)), resource.Milli, ceiling)
		if got != want.Int64() {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestClampTakesAnyExponent(t *testing.T) {
	for text, want := range map[string]int64{"1e999999999": 1000, "0e999999999": 0, "-1e999999999": 0} {
		got := Clamp(resource.MustParse(text), 0, 1000)
		if got != want {
			t.Errorf("%s gave %d, want %d", text, got, want)
		}
	}
}

func TestCheckJSONFindsOnlyQuantities(t *testing.T) {
	for document, want := range map[string]string{
		`{"containers": [{}, {"resources": {"limits": {"cpu": "1e-999999999"}}}]}`: "containers[1].resources.limits[cpu]: ",
		`{"volumes": [{"emptyDir": {"sizeLimit": "1e-999999999"}}]}`:               "volumes[0].emptyDir.sizeLimit: ",
		`{"overhead": {"cpu": 1e-999999999}}`:                                      "overhead[cpu]: ",
		`{"OVERHEAD": {"cpu": "1e-999999999"}}`:                                    "OVERHEAD[cpu]: ",
		`{"overhead": {"cpu": "1e-999999999", "cpu": "1"}}`:                        "overhead[cpu]: ",
		`{"volumes": 1, "other": [], "overhead": {"cpu": "1e-999999999"}}`:         "overhead[cpu]: ",

		`{"nodeSelector": {"commit": "12e4567"}, "containers": [{"args": ["1e-300"]}]}`: "<nil>",
		`{"overhead": {"cpu": "1", "memory": null}}`:                                    "<nil>",
		`{"overhead": {"cpu"`: "<nil>",
		``:                    "<nil>",
	} {
		err := CheckJSON([]byte(document), &corev1.PodSpec{})
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", document, err, want)
		}
	}
}
