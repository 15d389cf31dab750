// Package dashboard serves a live, read-only page of a cluster's overview, to this machine alone.
package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// Options say what to show, and where.
type Options struct {
	Connection genericclioptions.RESTClientGetter
	// Cluster is the name at the top of the page. It is the API server's address by default.
	Cluster string
	// Namespace is the one whose pods are read. It is empty for all.
	Namespace string
	// Port is 0 for any that is free.
	Port uint16
}

// Dashboard is a page that is being served.
type Dashboard struct {
	// URL is the page's address.
	URL   string
	ended chan error
}

// Start serves until the context ends. It fails if the API server does not answer at first, and after that the page tells of any trouble.
func Start(ctx context.Context, options Options) (*Dashboard, error) {
	reader, err := survey.New(options.Connection)
	if err != nil {
		return nil, err
	}
	m := &mirror{reader: reader, namespace: options.Namespace, heard: time.Now()}
	if err := m.ping(ctx); err != nil {
		return nil, fmt.Errorf("reaching the API server: %w", err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(options.Port))))
	if err != nil {
		return nil, err
	}
	m.start(ctx)
	s := &snapshots{mirror: m, cluster: cmp.Or(options.Cluster, reader.Client.Discovery().RESTClient().Get().URL().Host)}
	server := &http.Server{Handler: handler(s), ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports how it ended.
	d := &Dashboard{URL: "http://" + listener.Addr().String() + "/", ended: make(chan error, 1)}
	go func() { d.ended <- server.Serve(listener) }()
	return d, nil
}

// Wait returns nil when the context has ended, or else what stopped the server.
func (d *Dashboard) Wait() error {
	if err := <-d.ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
