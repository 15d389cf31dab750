//go:build linux

package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NodeSpec describes a node to add.
type NodeSpec struct {
	Name   string
	Labels labels.Set
	// GPUs is how many nvidia.com/gpu its device plugin offers.
	GPUs int
	// Images are loaded beside Busybox.
	Images []Image
}

// Node is a kubelet, containerd and a device plugin, in namespaces of their own. One goroutine at a time may use it.
type Node struct {
	NodeSpec
	cluster    *Cluster
	slot       slot
	thread     *thread
	kubeconfig string
	kubelet    *daemon
	plugin     *devicePlugin
}

// AddNode returns once the node is Ready and offers its GPUs.
func (c *Cluster) AddNode(ctx context.Context, spec NodeSpec) (*Node, error) {
	c.starting <- struct{}{}
	defer func() { <-c.starting }()
	thread, threadErr := newThread()
	kubeconfig, kubeconfigErr := c.ca.kubeconfig("system:node:"+spec.Name, "system:nodes")
	n := &Node{NodeSpec: spec, cluster: c, slot: slot(c.nodes.Add(1)), thread: thread, kubeconfig: kubeconfig}
	n.plugin = &devicePlugin{folder: n.path("var/lib/kubelet/device-plugins"), gpus: spec.GPUs}
	err := inOrder(
		func() error { return errors.Join(threadErr, kubeconfigErr, os.Mkdir(n.logs(), 0o755)) },
		func() error { return n.slot.plugIn(thread.id) },
		func() error { return thread.do(n.slot.configure, n.setHostname, n.mountFolders, n.writeConfiguration) },
		func() error { return thread.do(func() error { return n.startContainerd(ctx) }) },
		func() error { return n.StartKubelet(ctx) },
	)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", spec.Name, err)
	}
	return n, nil
}

// path is where the rest of the cluster sees a file of the node's own.
func (n *Node) path(name string) string { return filepath.Join(stateFolder, "nodes", n.Name, name) }

func (n *Node) logs() string { return filepath.Join(n.cluster.folder.Logs(), n.Name) }

func (n *Node) setHostname() error { return unix.Sethostname([]byte(n.Name)) }

// mountFolders gives the node its own copy of each path that the kubelet, containerd or a CNI plugin takes for granted.
func (n *Node) mountFolders() error {
	for _, folder := range []string{"/var/lib", "/var/log", "/run/containerd", "/run/netns", "/run/nvidia"} {
		err := bind(n.path(folder), folder)
		if err != nil {
			return err
		}
	}
	// As systemd has it, so that a container can be shown the mounts that come later.
	return os.NewSyscallError("mount /", unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
}

func (n *Node) startContainerd(ctx context.Context) error {
	containerd, err := startDaemon(n.logs(), "containerd", "--config="+n.path(containerdFile))
	if err != nil {
		return err
	}
	err = containerd.await(ctx, func() error { return run("ctr", "version") })
	if err != nil {
		return err
	}
	for _, image := range append([]Image{Busybox}, n.Images...) {
		err := run("ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", "--base-name="+image.repository(), image.archive())
		if err != nil {
			return err
		}
	}
	return nil
}

// KillKubelet silences the node. Its containers run on, as they do behind a broken network.
func (n *Node) KillKubelet() error {
	n.plugin.stop()
	return n.kubelet.kill()
}

// StartKubelet returns once the node is Ready and offers its GPUs.
func (n *Node) StartKubelet(ctx context.Context) error {
	err := n.thread.do(func() (err error) {
		n.kubelet, err = startDaemon(n.logs(), "kubelet", "--config="+n.path(kubeletFile), "--kubeconfig="+n.kubeconfig,
			"--node-ip="+n.slot.address(), "--node-labels="+n.Labels.String(), "--v=2")
		return err
	})
	if err != nil {
		return err
	}
	if n.GPUs > 0 {
		err := n.kubelet.await(ctx, func() error { return n.plugin.start(ctx) })
		if err != nil {
			return err
		}
	}
	return n.kubelet.await(ctx, func() error { return n.checkReady(ctx) })
}

// FailAllocations makes the device plugin fail, so that the kubelet rejects each new GPU pod with UnexpectedAdmissionError.
func (n *Node) FailAllocations() { n.plugin.failing.Store(true) }

func (n *Node) checkReady(ctx context.Context) error {
	node, err := n.cluster.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	gpus := node.Status.Allocatable[gpuResource]
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready || gpus.Value() != int64(n.GPUs) {
		return fmt.Errorf("it offers %d of %d GPUs, and has the conditions %v", gpus.Value(), n.GPUs, node.Status.Conditions)
	}
	return nil
}
