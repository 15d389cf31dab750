package usage

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// A period shorter than minPeriod may not hold two scrapes. maxPeriod keeps it within what PromQL can count.
const minPeriod, maxPeriod = time.Minute, 20 * 365 * 24 * time.Hour

type period struct{ since, until time.Time }

func (p period) length() time.Duration { return p.until.Sub(p.since) }

// readPeriod ends a period now at the latest, so that this month can be asked for by its dates.
func readPeriod(since, until string, now time.Time) (p period, err error) {
	now = now.Truncate(time.Second)
	p.since, err = readTime("--since", since, now)
	if err != nil {
		return p, err
	}
	p.until, err = readTime("--until", until, now)
	if err != nil {
		return p, err
	}
	if p.until.After(now) {
		p.until = now
	}
	if p.length() < minPeriod || p.length() > maxPeriod {
		return p, fmt.Errorf("the period from %s to %s must last between a minute and 20 years", stamp(p.since), stamp(p.until))
	}
	return p, nil
}

func readTime(flag, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if ago, ok := moment.ReadDuration(text); ok {
		return now.Add(-ago.Abs()).Truncate(time.Second), nil
	}
	if t, ok := moment.ReadDate(text, now.Location()); ok {
		return t.Truncate(time.Second), nil
	}
	return now, fmt.Errorf("%s is %q; give a time ago, such as 30d, 2w or 1h30m, a date such as 2026-11-01, or an RFC 3339 time", flag, text)
}

func stamp(t time.Time) string { return t.Format(time.RFC3339) }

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
