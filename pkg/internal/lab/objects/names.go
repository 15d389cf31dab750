// Package objects turns a trace's nodes, jobs and queues into Kubernetes objects.
package objects

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

const (
	digestLength = 12
	// maxJobName leaves room for the index in an Indexed Job's host names, and for its pods' random suffix.
	maxJobName = 50
)

var unsafeRun = regexp.MustCompile(`[^a-z0-9]+`)

// NodeName is the name of a node's object. It also serves as the hostname label, which is shorter than a name may be.
func NodeName(name trace.NodeName) string {
	if len(name) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(string(name))) == 0 {
		return string(name)
	}
	return substitute(string(name))
}

// JobName is the name of a job's object.
func JobName(name trace.JobName) string {
	if len(name) <= maxJobName && len(validation.IsDNS1123Label(string(name))) == 0 {
		return string(name)
	}
	return substitute(string(name))
}

// QueueName is the name of a queue's object.
func QueueName(name string) string {
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	return substitute(name)
}

func labelValue(text string) string {
	if len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	return substitute(text)
}

// substitute gives a name that is valid anywhere. The digest keeps apart the names that clean to the same stem.
func substitute(text string) string {
	digest := sha256.Sum256([]byte(text))
	stem := unsafeRun.ReplaceAllString(strings.ToLower(text), "-")
	stem = strings.Trim(stem[:min(len(stem), 24)], "-")
	return strings.TrimPrefix(stem+"-"+hex.EncodeToString(digest[:])[:digestLength], "-")
}
