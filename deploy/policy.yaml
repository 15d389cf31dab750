# The admission policies that go with rbac.yaml.
# Made from deploy/helm/muster by hack/manifests.sh. Edit the chart, and run make manifests.
# Keeps tenants from rewriting the marks that Muster puts on a pod when it binds it: its queue, its gang's
# size, and whether and how it may be evicted. Muster writes them through subresources, which this leaves alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-marks, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: after
      expression: "object.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
  validations:
    - expression: variables.after == variables.before
      message: only Muster sets annotations under placement.muster.dev/; leave them as they are, and out of new pods
---
# A new leader takes a gang's age in line and its back-offs from its Gang. Tenants may patch one, and RBAC cannot keep that
# to the spec, nor stop a role with wildcards. The scheduler and Kubernetes' own controllers have their rights in every namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-gangs, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [gangs, gangs/status]}
  variables:
    # A pair, of before and after. An owner reference would have the Gang deleted, and a finalizer would keep it for ever.
    - name: metadata
      expression: >-
        [oldObject, object].map(gang, dyn(gang.metadata).transformMap(field, value, !(field in ['managedFields', 'generation']), value))
    - name: onlySpec
      expression: "request.operation == 'UPDATE' && request.?subResource.orValue('') == '' && variables.metadata[0] == variables.metadata[1]"
  validations:
    - expression: variables.onlySpec || authorizer.group('muster.dev').resource('gangs').check('delete').allowed()
      reason: Forbidden
      message: only Muster and the cluster's administrators write more of a Gang than its spec; use muster hold, resume or prioritize, or change the workload
---
# Turns, limits and accounts go by muster.dev/user, so nobody may give work a name that is not their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-keys, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["pods","replicationcontrollers"]}
      - {apiGroups: ["ray.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["raycronjobs"]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["trainingruntimes"]}
      - {apiGroups: ["resource.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["resourceclaimtemplates"]}
      - {apiGroups: ["batch"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobs","cronjobs"]}
      - {apiGroups: ["apps"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["deployments","replicasets","statefulsets","daemonsets"]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobsets"]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["leaderworkersets"]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["pytorchjobs","tfjobs","xgboostjobs","paddlejobs","jaxjobs","mpijobs"]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["trainjobs"]}
      - {apiGroups: ["ray.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["rayclusters","rayjobs","rayservices"]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["sparkapplications","scheduledsparkapplications"]}
      - {apiGroups: ["flink.apache.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["flinkdeployments"]}
      - {apiGroups: ["serving.kserve.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["inferenceservices","llminferenceservices"]}
      - {apiGroups: ["batch.volcano.sh"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobs"]}
      - {apiGroups: ["scheduling.k8s.io","scheduling.x-k8s.io","scheduling.sigs.k8s.io","scheduling.volcano.sh","scheduling.run.ai"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["podgroups"]}
      - {apiGroups: ["scheduling.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["compositepodgroups"]}
      - {apiGroups: ["kueue.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["localqueues"]}
  matchConditions:
    # Most requests are for pods, which have no templates to search.
    - name: relevant
      expression: >-
        request.kind.kind != 'Pod' || ['muster.dev/user', 'muster.dev/time-limit'].exists(key,
        object.metadata.?annotations[?key].hasValue() || object.metadata.?labels[?key].hasValue())
  variables:
    # Each kind has its templates somewhere else, and CEL has no recursion. So each level goes one field deeper into the new and the old object.
    # It maps paths to the objects and lists that are there, and to the values of Muster's keys that have been found so far.
    - {name: skipped, expression: "['status', 'managedFields', 'containers', 'initContainers', 'volumes', 'affinity', 'tolerations']"}
    - {name: level0, expression: "{'new': dyn(object), 'old': dyn(oldObject)}.transformMap(side, root, root != null, root)"}
    - name: level1
      expression: >-
        variables.level0.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level2
      expression: >-
        variables.level1.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level3
      expression: >-
        variables.level2.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level4
      expression: >-
        variables.level3.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level5
      expression: >-
        variables.level4.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level6
      expression: >-
        variables.level5.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level7
      expression: >-
        variables.level6.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level8
      expression: >-
        variables.level7.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level9
      expression: >-
        variables.level8.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level10
      expression: >-
        variables.level9.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level11
      expression: >-
        variables.level10.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level12
      expression: >-
        variables.level11.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level13
      expression: >-
        variables.level12.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level14
      expression: >-
        variables.level13.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    # The singular is for Spark's settings, such as spark.kubernetes.driver.label.muster.dev/user.
    - name: found
      expression: >-
        ['user', 'time-limit'].transformMapEntry(i, key, {key: variables.level14.transformMap(path, value,
        type(value) == string && path.endsWith('.muster.dev/' + key) && path.matches('[.](label|annotation)s?[.]muster[.]dev/'), value)})
    # A value that the object already had may stay, so a colleague can scale or suspend it.
    - {name: had, expression: "variables.found.transformMap(key, values, values.transformList(path, value, path.startsWith('old.'), value))"}
    - name: added
      expression: >-
        variables.found.transformMap(key, values,
        values.transformMapEntry(path, value, path.startsWith('new.') && !(value in variables.had[key]), {path.substring(4): value}))
    - {name: foreign, expression: "variables.added['user'].filter(path, variables.added['user'][path] != request.userInfo.username)"}
    - {name: isAccount, expression: "request.userInfo.username.startsWith('system:serviceaccount:')"}
    # Anyone can write an owner reference, so the writer must also have a right that only the owner's controller has.
    # A person's counts only if it holds in every namespace. Some operators are installed for one namespace.
    - name: controlsOwner
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))[?0].or(object.metadata.?ownerReferences[?0]).optMap(owner,
        ['status', 'finalizers'].exists(part, authorizer.group(owner.apiVersion.contains('/') ? owner.apiVersion.split('/')[0] : '')
        .resource(owner.kind.lowerAscii() + (owner.kind.endsWith('s') ? 'es' : 's')).subresource(part)
        .namespace(variables.isAccount ? request.namespace : '').check('update').allowed())).orValue(false)
    # Such an account can run pods in kube-system, so there is nothing to keep from it. MultiKueue's copies have no owner.
    - name: createsEverywhere
      expression: "variables.isAccount && authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed()"
    - {name: isDelegate, expression: "authorizer.group('muster.dev').resource('users').check('impersonate').allowed()"}
    # These places reach pods that the job creates under its own account. Such pods have the user of their owner in any case.
    - name: relayed
      expression: >-
        variables.added['user'].filter(path,
        request.resource.group == 'sparkoperator.k8s.io' && (path.contains('.executor.') || path.startsWith('metadata.labels.')) ||
        request.resource.group == 'flink.apache.org' && (path.startsWith('spec.podTemplate.') || path.startsWith('spec.taskManager.')))
    # A bare number is refused, since Slurm takes it for minutes. The pattern keeps duration() from failing, which would lose the message.
    - name: badLimits
      expression: >-
        variables.added['time-limit'].transformList(path, text,
        ![text.trim()].exists(t,
        t.matches('^[+]?(([0-9]{1,5}|[0-9]{0,5}[.][0-9]+)h|([0-9]{1,8}|[0-9]{0,8}[.][0-9]+)(m|s|ms)){1,4}$') &&
        duration(t) >= duration('1s') && duration(t) <= duration('10000h')), path)
  validations:
    - expression: size(variables.foreign) == 0 || variables.createsEverywhere || variables.controlsOwner || variables.isDelegate
      reason: Forbidden
      message: muster.dev/user must be your own name, as kubectl auth whoami gives it; correct it, or leave it out
      messageExpression: >-
        'muster.dev/user must be your own name, ' + strings.quote(request.userInfo.username) + ', and ' + variables.foreign[0] + ' is ' +
        strings.quote(variables.added['user'][variables.foreign[0]]) + '; correct it, or leave it out. A service that submits for others needs the ClusterRole muster-delegate'
    - expression: size(variables.relayed) == 0 || variables.createsEverywhere || variables.controlsOwner || variables.isDelegate
      message: >-
        give muster.dev/user as an annotation in this application's own metadata, where it counts for all its pods;
        a Spark driver or a Flink JobManager may not write your name on the pods that it creates
    - expression: size(variables.badLimits) == 0
      message: muster.dev/time-limit must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for the queue's default
      messageExpression: >-
        variables.badLimits[0] + ' is ' + strings.quote(variables.added['time-limit'][variables.badLimits[0]]) +
        ", and must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for the queue's default"
---
# The scheduler may create pods only to pull images. This keeps that right from being one to run anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  validations:
    - expression: "!has(object.spec.initContainers) && object.spec.containers.all(c, has(c.command) && c.command == ['/dev/null'])"
      message: Muster's scheduler may create only pods that run nothing
    # A volume could put a program at that path. Some clouds add a token to every pod of an account.
    - expression: "!has(object.spec.volumes) || object.spec.volumes.all(v, has(v.projected) && v.projected.sources.all(s, has(s.serviceAccountToken)))"
      message: Muster's scheduler may create only pods that mount nothing
---
# The scheduler may patch nodes only to show other schedulers and node autoscalers where it holds room. RBAC cannot name one taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  variables:
    # Each is a pair, of before and after. Fields are left out by name, so those of a later Kubernetes are covered too.
    - name: metadata
      expression: "[oldObject, object].map(node, dyn(node.metadata).transformMap(field, value, !(field in ['managedFields', 'annotations']), value))"
    - name: annotations
      expression: >-
        [oldObject, object].map(node, node.metadata.?annotations.orValue({}).transformMap(key, value,
          !(key in ['muster.dev/added-annotations', 'karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/scale-down-disabled']), value))
    - name: spec
      expression: "[oldObject, object].map(node, dyn(node.spec).transformMap(field, value, field != 'taints', value))"
    - name: taints
      expression: "[oldObject, object].map(node, node.spec.?taints.orValue([]).filter(t, t.key != 'muster.dev/held' || t.effect != 'NoSchedule'))"
  validations:
    - expression: >-
        variables.metadata[0] == variables.metadata[1] && variables.annotations[0] == variables.annotations[1] &&
        variables.spec[0] == variables.spec[1] && variables.taints[0] == variables.taints[1]
      reason: Forbidden
      message: Muster may change nothing on a node but the taint muster.dev/held:NoSchedule, and the annotations that keep autoscalers from removing it
---
# The scheduler may patch a RayJob's status only to have KubeRay retry it. The status also names the cluster that KubeRay deletes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-rayjob, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], operations: [UPDATE], resources: [rayjobs/status]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  variables:
    - {name: before, expression: "oldObject.status.jobDeploymentStatus"}
    - {name: after, expression: "object.status.jobDeploymentStatus"}
    - {name: selectsCluster, expression: "has(oldObject.spec.clusterSelector)"}
    # A failure is taken back. A cluster that is not the RayJob's own is left out, so that KubeRay cannot delete it.
    - name: editable
      expression: >-
        ['jobDeploymentStatus'] + (variables.before == 'Failed' ? ['failed', 'endTime'] : []) +
        (variables.selectsCluster && !has(object.status.rayClusterName) ? ['rayClusterName'] : [])
    # A pair, of before and after.
    - name: rest
      expression: "[oldObject, object].map(job, dyn(job.status).transformMap(field, value, !(field in variables.editable), value))"
  validations:
    - expression: >-
        variables.before in ['Initializing', 'Running', 'Failed', 'WaitingForCluster'] &&
        (variables.after == 'Retrying' || variables.after == 'WaitingForCluster' && variables.selectsCluster) &&
        variables.rest[0] == variables.rest[1]
      reason: Forbidden
      message: Muster may only have a RayJob retried
---
# In a namespace that is labelled with a queue, GPUs are had only through Muster, where the queue's limit holds.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: muster.dev/queue, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: relevant
      expression: >-
        (request.kind.kind != 'Pod' || request.operation == 'CREATE' ||
        !has(dyn(object).spec.nodeName) && dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations)
  variables:
    # Muster's profiles, and what its configuration adds to the names of GPUs.
    - {name: profiles, expression: '["muster","muster-spread"]'}
    - {name: gpuResources, expression: '[]'}
    - {name: gpuDrivers, expression: '[]'}
    # Other schedulers that may place GPU pods during a migration.
    - {name: allowedSchedulers, expression: '[]'}
    - {name: confined, expression: "true"}
    - {name: kind, expression: "variables.confined ? request.kind.kind : ''"}
    - name: pod
      expression: >-
        variables.kind == 'Pod' ? dyn(object).spec :
        variables.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}
    - {name: amounts, expression: "variables.containers.map(c, c.?resources.requests.orValue({})) + variables.containers.map(c, c.?resources.limits.orValue({}))"}
    # A policy cannot read a pod's claims, so any counts. So does a pod too large to check within the API server's budget.
    - name: wantsGPUs
      expression: >-
        has(variables.pod.resourceClaims) || size(variables.containers) > 1000 || variables.amounts.map(list, size(list)).sum() > 2000 ||
        variables.amounts.exists(list, list.exists(name, string(list[name]) != '0' && (
        name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('huawei.com/Ascend') || name.startsWith('habana.ai/gaudi') ||
        name.startsWith('deviceclass.resource.kubernetes.io/') || name in variables.gpuResources)))
    # Anyone can write an owner reference, so the creator must also have the right that the DaemonSet controller has.
    - name: perNode
      expression: >-
        variables.kind == 'Pod' && ('system:nodes' in request.userInfo.groups ||
        dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
    - {name: gpuPod, expression: "!(variables.kind in ['', 'Binding', 'ResourceClaim']) && variables.wantsGPUs && !variables.perNode"}
    - {name: foreign, expression: "variables.gpuPod && !(variables.pod.schedulerName in variables.profiles)"}
  validations:
    - expression: "!variables.gpuPod || !has(variables.pod.nodeName)"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims may not set nodeName;
        set schedulerName: muster, and choose the node with a nodeSelector on kubernetes.io/hostname
    - expression: "!variables.foreign || variables.pod.schedulerName in variables.allowedSchedulers"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims must set schedulerName: muster;
        during a migration, an administrator can list another scheduler in the chart's value allowedSchedulers
    - expression: >-
        !variables.foreign || !(variables.pod.schedulerName in variables.allowedSchedulers) || !has(variables.pod.tolerations) ||
        size(variables.pod.tolerations) <= 1000 &&
        !variables.pod.tolerations.exists(t, t.?key.orValue('') in ['', 'muster.dev/held'] && t.?effect.orValue('') in ['', 'NoSchedule'])
      reason: Forbidden
      message: >-
        another scheduler's pod with GPUs or resource claims may not tolerate muster.dev/held, since it would take room that Muster holds;
        tolerate other taints by their keys, or set schedulerName: muster
    # A binding does not show what its pod asks for. A scheduler is known by having its rights in every namespace.
    - expression: "variables.kind != 'Binding' || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()"
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may bind its pods; set schedulerName: muster on the pod"
    - expression: >-
        variables.kind != 'ResourceClaim' || dyn(oldObject).?status.allocation.hasValue() ||
        !dyn(object).?status.allocation.devices.results.orValue([]).exists(r, r.driver.split('.')[0] in ['gpu', 'gaudi'] || r.driver in variables.gpuDrivers) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').subresource('status').check('update').allowed()
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may allocate GPUs to its claims; use the claim in a pod with schedulerName: muster"
---
# The same for a namespace that has no such label, and that a queue's namespaceSelector picks. It is evaluated once for each Queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-picked-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  # With Fail, no pod could be created anywhere while the Queue CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: muster.dev/v1alpha1, kind: Queue}
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: muster.dev/queue, operator: DoesNotExist}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: relevant
      expression: >-
        params.?spec.namespaceSelector.hasValue() &&
        (request.kind.kind != 'Pod' || request.operation == 'CREATE' ||
        !has(dyn(object).spec.nodeName) && dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations)
  variables:
    # Muster's profiles, and what its configuration adds to the names of GPUs.
    - {name: profiles, expression: '["muster","muster-spread"]'}
    - {name: gpuResources, expression: '[]'}
    - {name: gpuDrivers, expression: '[]'}
    # Other schedulers that may place GPU pods during a migration.
    - {name: allowedSchedulers, expression: '[]'}
    - {name: labels, expression: "namespaceObject.metadata.?labels.orValue({})"}
    - {name: matchLabels, expression: "params.spec.namespaceSelector.?matchLabels.orValue({})"}
    - {name: terms, expression: "params.spec.namespaceSelector.?matchExpressions.orValue([])"}
    # A selector that is empty, or only excludes, picks no namespace.
    - name: confined
      expression: >-
        variables.matchLabels.all(key, key in variables.labels && variables.labels[key] == variables.matchLabels[key]) &&
        variables.terms.all(t, (t.operator in ['In', 'Exists']) ==
        (t.key in variables.labels && (t.operator in ['Exists', 'DoesNotExist'] || variables.labels[t.key] in t.values))) &&
        (size(variables.matchLabels) > 0 || variables.terms.exists(t, t.operator in ['In', 'Exists']))
    - {name: kind, expression: "variables.confined ? request.kind.kind : ''"}
    - name: pod
      expression: >-
        variables.kind == 'Pod' ? dyn(object).spec :
        variables.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}
    - {name: amounts, expression: "variables.containers.map(c, c.?resources.requests.orValue({})) + variables.containers.map(c, c.?resources.limits.orValue({}))"}
    # A policy cannot read a pod's claims, so any counts. So does a pod too large to check within the API server's budget.
    - name: wantsGPUs
      expression: >-
        has(variables.pod.resourceClaims) || size(variables.containers) > 1000 || variables.amounts.map(list, size(list)).sum() > 2000 ||
        variables.amounts.exists(list, list.exists(name, string(list[name]) != '0' && (
        name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('huawei.com/Ascend') || name.startsWith('habana.ai/gaudi') ||
        name.startsWith('deviceclass.resource.kubernetes.io/') || name in variables.gpuResources)))
    # Anyone can write an owner reference, so the creator must also have the right that the DaemonSet controller has.
    - name: perNode
      expression: >-
        variables.kind == 'Pod' && ('system:nodes' in request.userInfo.groups ||
        dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
    - {name: gpuPod, expression: "!(variables.kind in ['', 'Binding', 'ResourceClaim']) && variables.wantsGPUs && !variables.perNode"}
    - {name: foreign, expression: "variables.gpuPod && !(variables.pod.schedulerName in variables.profiles)"}
  validations:
    - expression: "!variables.gpuPod || !has(variables.pod.nodeName)"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims may not set nodeName;
        set schedulerName: muster, and choose the node with a nodeSelector on kubernetes.io/hostname
    - expression: "!variables.foreign || variables.pod.schedulerName in variables.allowedSchedulers"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims must set schedulerName: muster;
        during a migration, an administrator can list another scheduler in the chart's value allowedSchedulers
    - expression: >-
        !variables.foreign || !(variables.pod.schedulerName in variables.allowedSchedulers) || !has(variables.pod.tolerations) ||
        size(variables.pod.tolerations) <= 1000 &&
        !variables.pod.tolerations.exists(t, t.?key.orValue('') in ['', 'muster.dev/held'] && t.?effect.orValue('') in ['', 'NoSchedule'])
      reason: Forbidden
      message: >-
        another scheduler's pod with GPUs or resource claims may not tolerate muster.dev/held, since it would take room that Muster holds;
        tolerate other taints by their keys, or set schedulerName: muster
    # A binding does not show what its pod asks for. A scheduler is known by having its rights in every namespace.
    - expression: "variables.kind != 'Binding' || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()"
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may bind its pods; set schedulerName: muster on the pod"
    - expression: >-
        variables.kind != 'ResourceClaim' || dyn(oldObject).?status.allocation.hasValue() ||
        !dyn(object).?status.allocation.devices.results.orValue([]).exists(r, r.driver.split('.')[0] in ['gpu', 'gaudi'] || r.driver in variables.gpuDrivers) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').subresource('status').check('update').allowed()
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may allocate GPUs to its claims; use the claim in a pod with schedulerName: muster"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-marks, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-marks
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-gangs, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-gangs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-keys, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-keys
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-prefetch
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-taint
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-rayjob, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-rayjob
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-tenants
  validationActions: [Deny]
  matchResources:
    resourceRules: [{apiGroups: ["", resource.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
---
# The refusal of a workload's pods shows only in its events, so whoever applies it is warned. A webhook may yet correct the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-tenants-workloads, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-tenants
  validationActions: [Warn]
  matchResources:
    resourceRules: [{apiGroups: [batch, apps], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-picked-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-picked-tenants
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules: [{apiGroups: ["", resource.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
---
# The refusal of a workload's pods shows only in its events, so whoever applies it is warned. A webhook may yet correct the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-picked-tenants-workloads, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-picked-tenants
  validationActions: [Warn]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules: [{apiGroups: [batch, apps], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
