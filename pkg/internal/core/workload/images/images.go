// Package images knows which images a pod needs and a node has, and makes the pods that have a kubelet pull them.
package images

import (
	_ "crypto/sha256" // A reference parses only if its digest's algorithm is linked.
	_ "crypto/sha512"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// Reference names an image, as a pod's spec does.
type Reference string

// Pinned reports whether the reference has a digest.
func (r Reference) Pinned() bool { return strings.Contains(string(r), "@") }

// Canonical returns the name under which a node lists the image: busybox is docker.io/library/busybox:latest,
// and a digest displaces a tag.
func (r Reference) Canonical() (string, error) {
	named, err := reference.ParseDockerRef(string(r))
	if err != nil {
		return "", err
	}
	return named.String(), nil
}

// On returns the image's entry in the node's status, or nil. A digest matches in any repository, since the layers
// are the same. A kubelet lists only its largest images, so nil does not prove that the node lacks it.
func (r Reference) On(node *corev1.Node) *corev1.ContainerImage {
	var matches func(name string) bool
	if at := strings.IndexByte(string(r), '@'); at >= 0 {
		matches = func(name string) bool { return strings.HasSuffix(name, string(r[at:])) }
	} else {
		canonical, _ := r.Canonical() // What does not parse can still match to the letter.
		matches = func(name string) bool { return name == canonical || name == string(r) }
	}
	for i := range node.Status.Images {
		if slices.ContainsFunc(node.Status.Images[i].Names, matches) {
			return &node.Status.Images[i]
		}
	}
	return nil
}

// Weights lists the pod's image volumes that are pinned by digest. A tag may have moved since a node pulled it.
func Weights(spec *corev1.PodSpec) (pinned []Reference) {
	for i := range spec.Volumes {
		if image := spec.Volumes[i].Image; image != nil && Reference(image.Reference).Pinned() {
			pinned = append(pinned, Reference(image.Reference))
		}
	}
	return pinned
}

// Needed lists the images of the pod's volumes and containers, each once, but for those that it says never to pull.
func Needed(spec *corev1.PodSpec) (needed []Reference) {
	add := func(image string, policy corev1.PullPolicy) {
		if policy != corev1.PullNever && !slices.Contains(needed, Reference(image)) {
			needed = append(needed, Reference(image))
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			add(volume.Image.Reference, volume.Image.PullPolicy)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		add(container.Image, container.ImagePullPolicy)
	}
	return needed
}

// Missing returns those of the images that the node does not list.
func Missing(node *corev1.Node, images []Reference) []Reference {
	return slices.DeleteFunc(slices.Clone(images), func(image Reference) bool { return image.On(node) != nil })
}
