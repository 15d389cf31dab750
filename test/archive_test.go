package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promapi "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"
	"sigs.k8s.io/yaml"
)

// archiveStep is the interval of the scrapes that an archive makes up, and of the shipped rules.
const archiveStep = 30 * time.Second

// staleMarker is the NaN with which Prometheus ends a series.
var staleMarker = model.SampleValue(math.Float64frombits(0x7ff0000000000002))

type shippedRule struct {
	Record, Alert, Expr string
	For                 model.Duration
	Labels, Annotations map[string]string
}

func shippedRules(t testing.TB) (rules []shippedRule) {
	t.Helper()
	var shipped struct {
		Groups []struct {
			Name, Interval string
			Rules          []shippedRule
		}
	}
	check(t, yaml.UnmarshalStrict([]byte(read(t, "../deploy/monitoring/rules.yaml")), &shipped))
	for _, group := range shipped.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

func (p *prometheus) api(t testing.TB) promapi.API {
	t.Helper()
	client, err := api.NewClient(api.Config{Address: "http://" + p.address})
	check(t, err)
	return promapi.NewAPI(client)
}

// archive is a real Prometheus that is given a past, so that rules of many minutes take no time to test.
// It evaluates every expression. The archive only stores what the recording rules come to, and counts an alert's `for`.
type archive struct {
	*prometheus
	rules []shippedRule
	// from and to bound the latest tale.
	from, to time.Time
}

func startArchive(t testing.TB) *archive {
	t.Helper()
	// Prometheus takes no sample that is more than half a block older than its newest.
	p := runPrometheus(t, "{}", "--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=30d", "--storage.tsdb.max-block-duration=30d")
	return &archive{prometheus: p, rules: shippedRules(t), to: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// A tale has a line for each series: its name and labels, and then stretches of time.
//
//	7:10m    7 for ten minutes
//	+2:1h    rising by 2 a second, from where it was or from 0
//	_+2:5m   the same, with no scrapes
//	_:5m     absent
//	@        takes no time, and sets it to the present, in seconds
var (
	taleLine    = regexp.MustCompile(`^(\w+)(?:\{(.*)\})? (.*)$`)
	taleLabel   = regexp.MustCompile(`(\w+)=("(?:[^"\\]|\\.)*")`)
	taleStretch = regexp.MustCompile(`^(_?)(\+?)([\d.e]*):(\w+)$`)
)

// tell stores a tale that long, out of the reach of the last, and applies the recording rules to it.
func (a *archive) tell(t testing.TB, length time.Duration, tale string) {
	t.Helper()
	a.from = a.to.Add(24 * time.Hour).Truncate(24 * time.Hour).Add(12 * time.Hour)
	a.to = a.from.Add(length)
	var told model.Matrix
	for line := range strings.Lines(tale) {
		line = strings.TrimSpace(line)
		if line != "" {
			told = append(told, a.series(t, line))
		}
	}
	a.store(t, "", told)
	for _, rule := range a.rules {
		if rule.Record == "" {
			continue
		}
		results := a.evaluate(t, rule.Expr, a.from, a.to)
		if len(results) == 0 || !strings.Contains(rule.Expr, rule.Record) {
			a.store(t, rule.Record, results)
			continue
		}
		for at := a.from; !at.After(a.to); at = at.Add(archiveStep) { // The rule reads its own past.
			a.write(t, rule.Record, a.evaluate(t, rule.Expr, at, at))
		}
	}
}

func (a *archive) series(t testing.TB, line string) *model.SampleStream {
	t.Helper()
	parts := taleLine.FindStringSubmatch(line)
	s := &model.SampleStream{Metric: model.Metric{model.MetricNameLabel: model.LabelValue(parts[1])}}
	for _, label := range taleLabel.FindAllStringSubmatch(parts[2], -1) {
		value, err := strconv.Unquote(label[2])
		check(t, err)
		s.Metric[model.LabelName(label[1])] = model.LabelValue(value)
	}
	at, value := a.from, 0.0
	for text := range strings.FieldsSeq(parts[3]) {
		if text == "@" {
			value = float64(at.Unix())
			continue
		}
		stretch := taleStretch.FindStringSubmatch(text)
		number, err := strconv.ParseFloat(cmp.Or(stretch[3], "0"), 64)
		check(t, err)
		length, err := time.ParseDuration(stretch[4])
		check(t, err)
		for end := at.Add(length); at.Before(end) && !at.After(a.to); at = at.Add(archiveStep) {
			if stretch[2] == "" {
				value = number
			}
			if stretch[1] == "" {
				s.Values = append(s.Values, model.SamplePair{Timestamp: model.TimeFromUnix(at.Unix()), Value: model.SampleValue(value)})
			}
			if stretch[2] != "" {
				value += number * archiveStep.Seconds()
			}
		}
	}
	return s
}

func (a *archive) evaluate(t testing.TB, query string, from, to time.Time) model.Matrix {
	t.Helper()
	value, _, err := a.api(t).QueryRange(t.Context(), query, promapi.Range{Start: from, End: to, Step: archiveStep})
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return value.(model.Matrix)
}

// store marks a series stale wherever it stops, as a scrape or a rule does.
func (a *archive) store(t testing.TB, name string, all model.Matrix) {
	t.Helper()
	for _, s := range all {
		var marked []model.SamplePair
		for i, sample := range s.Values {
			marked = append(marked, sample)
			if next := sample.Timestamp.Add(archiveStep); i+1 == len(s.Values) || s.Values[i+1].Timestamp != next {
				marked = append(marked, model.SamplePair{Timestamp: next, Value: staleMarker})
			}
		}
		s.Values = marked
	}
	a.write(t, name, all)
}

// write speaks remote write: a WriteRequest, as a Snappy block of one literal.
func (a *archive) write(t testing.TB, name string, all model.Matrix) {
	t.Helper()
	field := func(to []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), value)
	}
	var request []byte
	for _, s := range all {
		s.Metric[model.MetricNameLabel] = cmp.Or(model.LabelValue(name), s.Metric[model.MetricNameLabel])
		var series []byte
		for _, label := range slices.Sorted(maps.Keys(s.Metric)) {
			series = field(series, 1, field(field(nil, 1, []byte(label)), 2, []byte(s.Metric[label])))
		}
		for _, sample := range s.Values {
			value := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(float64(sample.Value)))
			series = field(series, 2, protowire.AppendVarint(protowire.AppendTag(value, 2, protowire.VarintType), uint64(sample.Timestamp)))
		}
		request = field(request, 1, series)
	}
	if request == nil {
		return
	}
	const longLiteral = 63 << 2
	block := protowire.AppendFixed32(append(protowire.AppendVarint(nil, uint64(len(request))), longLiteral), uint32(len(request)-1))
	response, err := http.Post("http://"+a.address+"/api/v1/write", "application/x-protobuf", bytes.NewReader(append(block, request...)))
	check(t, err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusNoContent {
		t.Fatalf("writing %s: %s", name, answer)
	}
}

// alerts lists what fired in the latest tale, with the first and last minute of each time.
func (a *archive) alerts(t testing.TB) (fired []string) {
	t.Helper()
	for _, rule := range a.rules {
		if rule.Alert == "" {
			continue
		}
		for _, s := range a.evaluate(t, rule.Expr, a.from, a.to) {
			delete(s.Metric, model.MetricNameLabel)
			began := s.Values[0].Timestamp
			for i, sample := range s.Values {
				if i+1 < len(s.Values) && s.Values[i+1].Timestamp == sample.Timestamp.Add(archiveStep) {
					continue
				}
				if fires := began.Add(time.Duration(rule.For)); !fires.After(sample.Timestamp) {
					fired = append(fired, fmt.Sprint(rule.Alert, s.Metric, " ", fires.Time().Sub(a.from).Minutes(), "-", sample.Timestamp.Time().Sub(a.from).Minutes()))
				}
				began = s.Values[min(i+1, len(s.Values)-1)].Timestamp
			}
		}
	}
	return fired
}
