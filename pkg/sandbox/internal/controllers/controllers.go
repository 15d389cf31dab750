// Package controllers runs the part of kube-controller-manager that workloads, nodes, claims and volumes need.
package controllers

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	schedulinginformers "k8s.io/client-go/informers/scheduling/v1beta1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/podgc"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/resourceclaim"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/controller/volume/persistentvolume"
	"k8s.io/kubernetes/pkg/controller/volume/pvcprotection"
	"k8s.io/kubernetes/pkg/controller/volume/pvprotection"
	"k8s.io/kubernetes/pkg/features"
)

const (
	workers = 8
	// Upstream takes a minute to notice a deleted node, and half of one to notice a new CRD. A sandbox's user is watching.
	podGCPeriod     = time.Second
	nodeQuarantine  = 2 * time.Second
	discoveryPeriod = 5 * time.Second
	volumePeriod    = 5 * time.Second
	namespaceResync = 5 * time.Minute
)

// set is the controllers that have been built and wait to run.
type set struct {
	config    *rest.Config
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	runs      []func()
}

// ShortenBackOff has Jobs replace lost pods at once, where ten real seconds would be days of a trace. It precedes Start.
func ShortenBackOff() {
	job.DefaultJobPodFailureBackOff, job.MaxJobPodFailureBackOff = 10*time.Millisecond, 100*time.Millisecond
	// No back-off is shorter than this period.
	job.SyncJobBatchPeriod = 100 * time.Millisecond
}

// Start runs the controllers until the context ends. It starts the informers, and returns once they have synced.
func Start(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	s := &set{config: config, client: client, informers: factory}
	for _, add := range []func(context.Context) error{s.addWorkloads, s.addNodes, s.addAutoscaler, s.addStorage, s.addAccounts, s.addCollectors} {
		if err := add(ctx); err != nil {
			return fmt.Errorf("building the controllers: %w", err)
		}
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for _, run := range s.runs {
		go run()
	}
	return ctx.Err()
}

func (s *set) mapper() *restmapper.DeferredDiscoveryRESTMapper {
	return restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))
}

func (s *set) scales(mapper *restmapper.DeferredDiscoveryRESTMapper) (scale.ScalesGetter, error) {
	return scale.NewForConfig(rest.CopyConfig(s.config), mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(s.client.Discovery()))
}

func (s *set) addWorkloads(ctx context.Context) error {
	core, apps := s.informers.Core().V1(), s.informers.Apps().V1()
	// The PodGroup informers are read only behind gates that are off, and most servers lack their API.
	jobs, err := job.NewController(ctx, s.client, core.Pods(), s.informers.Batch().V1().Jobs(), nil, nil)
	if err != nil {
		return err
	}
	deployments, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), s.client)
	if err != nil {
		return err
	}
	replicaSets := replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), s.client, replicaset.BurstReplicas)
	statefulSets := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), s.client)

	mapper := s.mapper()
	scales, err := s.scales(mapper)
	if err != nil {
		return err
	}
	budgets := disruption.NewDisruptionController(ctx, core.Pods(), s.informers.Policy().V1().PodDisruptionBudgets(), core.ReplicationControllers(),
		apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(), s.client, mapper, scales, s.client.Discovery())
	s.runs = append(s.runs,
		func() { jobs.Run(ctx, workers) },
		func() { deployments.Run(ctx, workers) },
		func() { replicaSets.Run(ctx, workers) },
		func() { statefulSets.Run(ctx, workers) },
		func() { budgets.Run(ctx, 1) },
	)
	return nil
}

// podGroups turns on the claims of PodGroups, and returns their informer, if the API server has them. Otherwise it returns nil.
func (s *set) podGroups() (schedulinginformers.PodGroupInformer, error) {
	served, err := discovery.IsResourceEnabled(s.client.Discovery(), schedulingv1beta1.SchemeGroupVersion.WithResource("podgroups"))
	if err != nil || !served {
		return nil, err
	}
	gates := map[string]bool{string(features.GenericWorkload): true, string(features.DRAWorkloadResourceClaims): true}
	return s.informers.Scheduling().V1beta1().PodGroups(), utilfeature.DefaultMutableFeatureGate.SetFromMap(gates)
}

func (s *set) addStorage(ctx context.Context) error {
	logger, core, resources := klog.FromContext(ctx), s.informers.Core().V1(), s.informers.Resource().V1()
	groups, err := s.podGroups()
	if err != nil {
		return err
	}
	claims, err := resourceclaim.NewController(logger, s.client, core.Pods(), groups, resources.ResourceClaims(), resources.ResourceClaimTemplates())
	if err != nil {
		return err
	}
	binder, err := persistentvolume.NewController(ctx, persistentvolume.ControllerParameters{
		KubeClient:     s.client,
		SyncPeriod:     volumePeriod,
		VolumeInformer: core.PersistentVolumes(),
		ClaimInformer:  core.PersistentVolumeClaims(),
		ClassInformer:  s.informers.Storage().V1().StorageClasses(),
		PodInformer:    core.Pods(),
		NodeInformer:   core.Nodes(),
	})
	if err != nil {
		return err
	}
	claimGuard, err := pvcprotection.NewPVCProtectionController(logger, core.PersistentVolumeClaims(), core.Pods(), s.client)
	if err != nil {
		return err
	}
	volumeGuard, err := pvprotection.NewPVProtectionController(logger, core.PersistentVolumes(), s.client)
	if err != nil {
		return err
	}
	s.runs = append(s.runs,
		func() { claims.Run(ctx, workers) },
		func() { binder.Run(ctx) },
		func() { claimGuard.Run(ctx, 1) },
		func() { volumeGuard.Run(ctx, 1) },
	)
	return nil
}

func (s *set) addAccounts(ctx context.Context) error {
	core := s.informers.Core().V1()
	accounts, err := serviceaccount.NewServiceAccountsController(klog.FromContext(ctx), core.ServiceAccounts(), core.Namespaces(), s.client,
		serviceaccount.DefaultServiceAccountsControllerOptions())
	if err != nil {
		return err
	}
	roles := clusterroleaggregation.NewClusterRoleAggregation(s.informers.Rbac().V1().ClusterRoles(), s.client.RbacV1())
	s.runs = append(s.runs, func() { accounts.Run(ctx, 1) }, func() { roles.Run(ctx, 1) })
	return nil
}

func (s *set) addCollectors(ctx context.Context) error {
	core := s.informers.Core().V1()
	metadataClient, err := metadata.NewForConfig(s.config)
	if err != nil {
		return err
	}
	// The collector runs only after Start has started the informers.
	started := make(chan struct{})
	close(started)
	everything := informerfactory.NewInformerFactory(s.informers, metadatainformer.NewSharedInformerFactory(metadataClient, 0))
	garbage, err := garbagecollector.NewGarbageCollector(ctx, s.client, metadataClient, s.mapper(), garbagecollector.DefaultIgnoredResources(), everything, started)
	if err != nil {
		return err
	}
	namespaces := namespace.NewNamespaceController(ctx, s.client, metadataClient, s.client.Discovery().ServerPreferredNamespacedResources,
		core.Namespaces(), namespaceResync, v1.FinalizerKubernetes)
	// A threshold of zero keeps finished pods.
	pods := podgc.NewPodGCInternal(ctx, s.client, core.Pods(), core.Nodes(), 0, podGCPeriod, nodeQuarantine)
	s.runs = append(s.runs,
		func() { garbage.Run(ctx, workers, discoveryPeriod) },
		func() { garbage.Sync(ctx, s.client.Discovery(), discoveryPeriod) },
		func() { namespaces.Run(ctx, workers) },
		func() { pods.Run(ctx) },
	)
	return nil
}
