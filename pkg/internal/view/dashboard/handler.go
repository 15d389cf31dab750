package dashboard

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

//go:embed page
var files embed.FS

// policy lets the page use its own files and nothing else. With no trusted type, the browser itself refuses to read a string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func handler(s *snapshots) http.Handler {
	page, _ := fs.Sub(files, "page") // The name is valid.
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /state", s.serveState)
	routes.HandleFunc("GET /node", s.serveNode)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A site that points its own name at 127.0.0.1 could otherwise read the cluster. Any port will do, as a tunnel may change it.
		if host := (&url.URL{Host: r.Host}).Hostname(); !slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, strings.ToLower(host)) {
			http.Error(w, "The dashboard answers only to the names 127.0.0.1 and localhost.", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func (s *snapshots) serveState(w http.ResponseWriter, r *http.Request) {
	latest, err := s.latest()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("ETag", latest.tag)
	if r.Header.Get("If-None-Match") == latest.tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	body := latest.plain
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		body = latest.zipped
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // A reader that has left needs no answer.
}

func (s *snapshots) serveNode(w http.ResponseWriter, r *http.Request) {
	latest, err := s.latest()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	var node *overview.Node
	name, nodes := types.NodeName(r.URL.Query().Get("name")), latest.overview.Nodes
	if i := slices.IndexFunc(nodes, func(n overview.Node) bool { return n.Name == name }); i >= 0 {
		node = &nodes[i]
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(node) // A node that has gone is null, which the page says.
}
