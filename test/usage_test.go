package e2e

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// askUsage runs muster usage, which must end with that status. It has no kubeconfig but the one that the flags name.
func askUsage(t testing.TB, status int, flags ...string) (stdout, stderr string) {
	t.Helper()
	var out, log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary(t, "muster"), append([]string{"usage"}, flags...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "TZ=UTC", "KUBECONFIG="+file(t, "kubeconfig", "")), &out, &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("muster usage %q: %v\n%s%s", flags, err, &out, &log)
	}
	return out.String(), log.String()
}

// In 10 hours:
//   - vision holds 8 H100 at 75% and 500 W, as its agent reports. The leader restarts after 2 hours and changes after 4.
//   - speech holds 4 A100 that only dcgm-exporter sees. Two work at 100% and 300 W, and two are idle at 50 W.
//   - A queue with a hostile name, which only a forged series could have, holds 2 GPUs of which nothing is known.
//   - vision is in the department research, and speech moves there for the last hour.
//   - Prometheus is away for the seventh hour.
func usageTale() string {
	const away, hostile = ":6h _:1h VALUE:4h", `=cmd|\"'\x1b[2J`
	steady := func(series string, value float64) string {
		return fmt.Sprint(series, " ", value, strings.Replace(away, "VALUE", fmt.Sprint(value), 1), "\n")
	}
	tale := `muster_leader{instance="a"} 1:4h 0:2h _:1h 0:4h
		muster_leader{instance="b"} 0:4h 1:2h _:1h 1:4h
		muster_queue_info{queue="research"} 1:6h _:1h 1:4h
		muster_queue_info{queue="vision", parent="research"} 1:6h _:1h 1:4h
		muster_queue_info{queue="speech"} 1:6h _:1h 1:2h _:2h
		muster_queue_info{queue="speech", parent="research"} _:9h 1:2h
`
	for _, q := range []struct {
		queue, product string
		gpus           int
	}{{"vision", "NVIDIA-H100-80GB-HBM3", 8}, {"speech", "NVIDIA-A100-SXM4-80GB", 4}, {hostile, "(unknown)", 2}} {
		for _, job := range []string{"muster-scheduler", "again"} {
			counter := fmt.Sprintf(`muster_queue_allocated_gpu_seconds_total{queue="%s", product=%q, job=%q, cluster="x\"y", instance=`, q.queue, q.product, job)
			tale += fmt.Sprintf("%[1]s\"a\"} 9000:30s +%[2]d:119m30s 0:30s +%[2]d:119m30s\n%[1]s\"b\"} _:4h +%[2]d:2h _+%[2]d:1h +%[2]d:4h\n", counter, q.gpus)
		}
	}
	tale += steady(`muster_node_allocated_gpus{node="v", queue="vision", measured="true"}`, 8) + steady(`muster_queue_measured_gpus{queue="vision"}`, 8) +
		steady(`muster_queue_used_gpus{queue="vision"}`, 6) + steady(`muster_queue_idle_gpus{queue="vision"}`, 0) +
		steady(`muster_node_allocated_gpus{node="n", queue="speech", measured="false"}`, 4) + steady(`muster_leader{cluster="x\"y"}`, 1)
	for i := range 8 {
		tale += steady(fmt.Sprintf(`muster_gpu_power_watts{node="v", gpu="%[1]d", uuid="v%[1]d"}`, i), 500)
		gpu, works := inTales(fmt.Sprintf("{DCGM(%d)}", i)), float64(max(0, 1-i/2))
		tale += steady("DCGM_FI_DEV_GPU_TEMP"+gpu, 40) + steady("DCGM_FI_DEV_GPU_UTIL"+gpu, 100*works) + steady("DCGM_FI_DEV_POWER_USAGE"+gpu, 50+250*works)
	}
	return tale
}

func TestUsage(t *testing.T) {
	a := startArchive(t)
	a.tell(t, 10*time.Hour, usageTale())
	period := []string{"--since", a.from.Format(time.RFC3339), "--until", a.to.Format("2006-01-02 15:04")}
	ask := func(t *testing.T, flags ...string) (stdout, stderr string) {
		t.Helper()
		return askUsage(t, 0, append(append([]string{"--prometheus", "http://" + a.address}, period...), flags...)...)
	}

	t.Run("the figures, across a restart, a failover and a gap", func(t *testing.T) {
		out, notes := ask(t, "-o", "csv", "--price", "a100 = 1.5", "--price", "NVIDIA H100=4", "--price", "B200=9", "--carbon", "400")
		records, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		check(t, err)
		// Allocated, measured, used and idle GPU-hours, kWh, kg, cost and idle cost.
		want := map[string]string{`'=cmd|"'\x1b[2J`: "20 0 - - - - - -", "speech": "40 36 20 20 7 2.8 60 30", "vision": "80 72 60 0 40 16 320 0"}
		if len(records) != 1+len(want) {
			t.Fatalf("got\n%s", out)
		}
		for _, record := range records[1:] {
			for i, cell := range record[3:] {
				wanted := strings.Fields(want[record[0]])[i]
				got, _ := strconv.ParseFloat(cell, 64)
				if figure, _ := strconv.ParseFloat(wanted, 64); (cell == "") != (wanted == "-") || math.Abs(got-figure) > figure/100 {
					t.Errorf("%s has %s %q, want %s to within 1%%", record[0], records[0][3+i], cell, wanted)
				}
			}
		}
		t.Logf("\n%s%s", out, notes)
		contains(t, notes, "no leader for at least 58m in between", `GPU-hours of =cmd|"'\x1b[2J`, "price of b200 fits no product", "no price for (unknown)")
		if strings.Contains(notes, "less history") {
			t.Error(notes)
		}
	})

	t.Run("a table has no invented figure", func(t *testing.T) {
		out, notes := ask(t)
		table := strings.Join(strings.Fields(out), " ")
		contains(t, table, "QUEUE ALLOCATED USED IDLE UTILIZATION MEASURED KWH =cmd", "<unknown> <unknown> <unknown> 0% <unknown> research", " 75% 90% ", " 67% 77% ")
		contains(t, notes, "The sums of use and idleness cover 1")
		if strings.Contains(out, "\x1b") {
			t.Errorf("got %q", out)
		}
	})

	t.Run("a department has the queues below it", func(t *testing.T) {
		out, notes := ask(t, "--queue", "research", "-o", "json")
		var got struct {
			Items, Departments []struct {
				Queue                           string
				AllocatedGPUHours, UsedGPUHours float64
			}
		}
		check(t, json.Unmarshal([]byte(out), &got))
		if len(got.Items) != 2 || len(got.Departments) != 1 || strings.Contains(notes, "No GPUs") ||
			math.Abs(got.Departments[0].AllocatedGPUHours-120) > 1 || math.Abs(got.Departments[0].UsedGPUHours-80) > 1 {
			t.Errorf("got\n%s%s", out, notes)
		}
	})

	t.Run("json and yaml, of some queues, with less history than asked", func(t *testing.T) {
		for format, decode := range map[string]func([]byte, any) error{"json": json.Unmarshal, "yaml": func(b []byte, v any) error { return yaml.Unmarshal(b, v) }} {
			out, _ := ask(t, "-o", format, "--since", "2025-12-01", "--queue", "vision,speech", "--queue", "})", "--price", "2")
			var got struct {
				Items []struct{ Queue string }
				Total struct{ UsedGPUHours, Cost, CarbonKg *float64 }
				Notes []string
			}
			check(t, decode([]byte(out), &got))
			if len(got.Items) != 2 || math.Abs(*got.Total.UsedGPUHours-80) > 1 || math.Abs(*got.Total.Cost-240) > 2 || got.Total.CarbonKg != nil {
				t.Errorf("got\n%s", out)
			}
			contains(t, strings.Join(got.Notes, "\n"), "less history than was asked for: the figures cover at most 10h", "No GPUs were allocated to })")
		}
	})

	t.Run("one cluster of several, without the rules", func(t *testing.T) {
		out, notes := ask(t, "--match", `cluster=x"y`, "-o", "jsonpath={.items[2].queue} {.items[2].usedGPUHours}")
		contains(t, out+notes, "vision null", "did not have the rules")
	})

	t.Run("credentials go only where they belong", func(t *testing.T) {
		const proxyPath = "/api/v1/namespaces/monitoring/services/prometheus:web/proxy"
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: a.address})
		// An API server proxies to no Service on loopback, so this stands in for one whose user may only `get`.
		front := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch token := r.Header.Get("Authorization"); {
			case token == "Bearer cluster" && strings.HasPrefix(r.URL.Path, proxyPath) && r.Method == http.MethodGet:
				http.StripPrefix(proxyPath, forward).ServeHTTP(w, r)
			case token == "Bearer cluster" && strings.Contains(r.URL.Path, "moved"):
				http.Redirect(w, r, proxyPath+"/api/v1/query", http.StatusFound)
			case token == "Bearer own" && r.TLS == nil:
				forward.ServeHTTP(w, r)
			default:
				http.Error(w, fmt.Sprintf(`{"kind": "Status", "message": "refused with %d tokens"}`, len(r.Header["Authorization"])), http.StatusForbidden)
			}
		})
		apiServer, gateway := httptest.NewTLSServer(front), httptest.NewServer(front)
		defer apiServer.Close()
		defer gateway.Close()
		with := func(flags ...string) []string {
			return append(append(flags, "--server", apiServer.URL, "--insecure-skip-tls-verify", "--token", "cluster", "-o", "name"), period...)
		}
		for _, flags := range [][]string{
			with("--prometheus", "monitoring/prometheus:web"),
			with("--prometheus", gateway.URL+"/", "--prometheus-token-file", file(t, "token", "\ufeffown\r\n")),
		} {
			out, _ := askUsage(t, 0, flags...)
			contains(t, out, "speech\nvision\n")
		}
		for address, want := range map[string]string{
			gateway.URL: "refused with 0 tokens", "monitoring/moved:web": "a redirect, which is not followed",
			strings.Replace(gateway.URL, "//", "//me:secret@", 1): "me:xxxxx@",
		} {
			_, message := askUsage(t, 1, with("--prometheus", address)...)
			contains(t, message, want)
		}
	})

	t.Run("bad input names its cause", func(t *testing.T) {
		for flags, want := range map[string]string{
			"--prometheus=":                 "--prometheus must give a URL",
			"--prometheus=" + a.address:     "--prometheus must give a URL",
			"--since=1M":                    `--since is "1M"`,
			"--until=01/02/2026":            `--until is "01/02/2026"`,
			"--since=2026-02-01":            "must last between a minute and 20 years",
			"--since=200y":                  "must last between a minute and 20 years",
			"--price=2,50":                  `--price: "2,50" must be a number`,
			"--price=NaN":                   `--price: "NaN"`,
			"--price=H100=1 --price=h100=2": "one price for each product",
			"--carbon=-1":                   `--carbon: "-1"`,
			"--match=a}or{b=c":              "--match is",
			"--match=cluster=other":         "no sample of muster_leader",
			"--by=colour":                   `--by is "colour"`,
			"--output=xlsx":                 "-o csv",
		} {
			_, message := askUsage(t, 1, append(append([]string{"--prometheus", "http://" + a.address}, period...), strings.Fields(flags)...)...)
			contains(t, message, want)
		}
	})
}
