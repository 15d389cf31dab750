package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/textfile"
)

const maxTokenBytes = 1 << 20

// service is as the API server's proxy takes it, after the namespace. A path may follow.
var service = regexp.MustCompile(`^([a-z0-9-]+)/((?:https:)?[a-z0-9-]+:[a-z0-9-]+)((?:/[\w-]+)*)/?$`)

type server struct {
	prometheus.API
	// name has no password in it.
	name string
}

// connect gives the cluster's credentials to the API server alone.
func (o *options) connect() (server, error) {
	address, via := strings.TrimSpace(o.prometheus), api.DefaultRoundTripper
	name := address
	switch parts := service.FindStringSubmatch(address); {
	case parts != nil && o.tokenFile != "":
		return server{}, errors.New("--prometheus-token-file needs a URL: the API server passes no token on to a Service")
	case parts != nil:
		config, err := o.connection.ToRESTConfig()
		if err != nil {
			return server{}, err
		}
		via, err = rest.TransportFor(config)
		if err != nil {
			return server{}, err
		}
		host, _, err := rest.DefaultServerUrlFor(config)
		if err != nil {
			return server{}, err
		}
		address = host.JoinPath("api/v1/namespaces", parts[1], "services", parts[2], "proxy", parts[3]).String()
	default:
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
			return server{}, errors.New("--prometheus must give a URL, such as http://localhost:9090, or a Service as NAMESPACE/NAME:PORT, such as monitoring/prometheus-operated:9090")
		}
		name = u.Redacted()
		if o.tokenFile != "" {
			token, err := textfile.ReadFile(o.tokenFile, maxTokenBytes)
			if err != nil {
				return server{}, fmt.Errorf("--prometheus-token-file: %w", err)
			}
			via = transport.NewBearerAuthRoundTripper(strings.TrimSpace(token), via)
		}
	}
	// The transport would send its token wherever a redirect led.
	stay := func(*http.Request, []*http.Request) error {
		return errors.New("that is a redirect, which is not followed")
	}
	client, err := api.NewClient(api.Config{Address: address, Client: &http.Client{Transport: via, CheckRedirect: stay}})
	return server{prometheus.NewAPI(client), name}, err
}

// explain adds what the API server's proxy had to say, which the client leaves out.
func (s server) explain(err error) error {
	cause := err.Error()
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok {
		var status metav1.Status
		if json.Unmarshal([]byte(refusal.Detail), &status) == nil && status.Message != "" {
			cause = status.Message
		} else if refusal.Type == prometheus.ErrBadResponse {
			cause = "the answer is not one of Prometheus' API"
		}
	}
	return fmt.Errorf("asking Prometheus at %s: %s", s.name, show.Text(cause))
}
