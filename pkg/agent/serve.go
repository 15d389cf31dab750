package agent

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
)

// serve lasts as long as the process.
func serve(address string, figures, ready http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", figures)
	routes.Handle("GET /readyz", ready)
	// A restart cures neither a driver nor an API server, and forgets how long pods have been idle.
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	server := &http.Server{Handler: routes, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	klog.InfoS("Serving metrics", "address", listener.Addr())
	go func() { klog.ErrorS(server.Serve(listener), "Could not go on serving metrics") }()
	return nil
}

// readiness is whether the latest sample reached the driver.
type readiness struct {
	latest atomic.Pointer[v1alpha1.GPUNodeStatus]
}

func (r *readiness) observe(snapshot monitor.Snapshot) { r.latest.Store(&snapshot.Status) }

func (r *readiness) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	status := r.latest.Load()
	if status == nil {
		http.Error(w, "the GPUs have yet to be read", http.StatusServiceUnavailable)
		return
	}
	for _, lack := range status.Lacks {
		if lack.Source == v1alpha1.SourceNVML || lack.Source == v1alpha1.SourceDriver {
			http.Error(w, lack.Message, http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}
