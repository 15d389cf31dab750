package usage

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// A period shorter than minPeriod may not hold two scrapes. maxPeriod keeps it within what PromQL can count.
const minPeriod, maxPeriod = time.Minute, 20 * 365 * 24 * time.Hour

func checkLength(p times.Period) error {
	if p.Length() < minPeriod || p.Length() > maxPeriod {
		return fmt.Errorf("the period %s must last between a minute and 20 years", p)
	}
	return nil
}

// rates are what only the user knows.
type rates struct {
	// prices are of a GPU-hour. The empty name is for every other product.
	prices map[string]float64
	// carbon is grams for a kWh.
	carbon figure
}

func readRates(prices []string, carbon string) (rates, error) {
	r := rates{prices: map[string]float64{}}
	for _, entry := range prices {
		product, text, named := strings.Cut(entry, "=")
		if !named {
			product, text = "", entry
		}
		price, err := readAmount("--price", text)
		if err != nil {
			return r, err
		}
		product = words(product)
		if _, twice := r.prices[product]; twice || named && product == "" {
			return r, fmt.Errorf("--price %q: give one price for each product, and at most one with no product", entry)
		}
		r.prices[product] = price
	}
	if carbon == "" {
		return r, nil
	}
	grams, err := readAmount("--carbon", carbon)
	r.carbon = &grams
	return r, err
}

func readAmount(flag, text string) (float64, error) {
	const most = 1e12
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(amount) || amount < 0 || amount > most {
		return 0, fmt.Errorf("%s: %q must be a number from 0 to %g, such as 2.5, with a decimal point and no unit", flag, text, most)
	}
	return amount, nil
}

// words spells a product as its label does, in lower case.
func words(product string) string { return strings.ToLower(string(currency.ProductOf(product))) }

// names reports whether a price's name is a run of the product's words, as H100 is of NVIDIA-H100-80GB-HBM3.
func names(name, product string) bool { return strings.Contains("-"+words(product)+"-", "-"+name+"-") }

// price goes by the longest name that fits.
func (r rates) price(product string) (price figure) {
	var best string
	for name, amount := range r.prices {
		if (name == "" || names(name, product)) && (price == nil || len(name) > len(best) || len(name) == len(best) && name < best) {
			best, price = name, &amount
		}
	}
	return price
}

// readSelector returns PromQL. It is the only text of the user's that goes into a query.
func readSelector(pairs []string) (string, error) {
	var matchers []string
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(name, "__") {
			return "", fmt.Errorf("--match is %q; give a label and its value, such as cluster=prod", pair)
		}
		matchers = append(matchers, name+"="+strconv.Quote(value))
	}
	return "{" + strings.Join(matchers, ",") + "}", nil
}
