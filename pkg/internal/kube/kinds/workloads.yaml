# These follow groups.yaml. An owner goes before those that it owns, and what is a gang only on request goes last.

# A TrainJob is a JobSet. Jobs that wait for others to complete begin a new gang, and those that wait for others to be ready are late.
- name: JobSet
  group: jobset.x-k8s.io
  kind: JobSet
  versions: [v1alpha2]
  fields: [spec, status.replicatedJobsStatus]
  marks: [jobset.sigs.k8s.io/jobset-name]
  variables:
    - {name: specs, expression: "object.spec.replicatedJobs"}
    - {name: needs, expression: "specs.map(j, j.?dependsOn.orValue([]))"}
    # A stage goes by the index of its first Job. A Job that only waits for others to be ready follows the last of them.
    - name: follows
      expression: >-
        needs.transformList(i, own, own.size() == 0 ? 0 : own.exists(d, d.status == 'Complete') ? needs.indexOf(own) :
          own.map(d, specs.map(j, j.name).indexOf(d.name)).max())
    - name: stages
      expression: "[follows].map(f, f.map(i, f[i])).map(f, f.map(i, f[i])).map(f, f.map(i, f[i])).map(f, f.map(i, f[i]))[0]"
    - name: jobs
      expression: >-
        specs.transformList(i, j, {
          'name': j.name,
          'template': j.template.spec.template,
          'marks': merged([j.template, j.template.spec.template].map(t, [t.?metadata.labels.orValue({}), t.?metadata.annotations.orValue({})]).flatten() +
            [{'spec.schedulerName': j.template.spec.template.?spec.schedulerName.orValue('')}]),
          'replicas': j.?replicas.orValue(1),
          'each': dyn(math.least(int(j.template.spec.?parallelism.orValue(1)), int(j.template.spec.?completions.orValue(j.template.spec.?parallelism.orValue(1))))),
          'stage': stages[i],
          'late': dyn(needs[i].size() > 0 ? needs[i].all(d, d.status == 'Ready') :
            i > 0 && object.spec.?startupPolicy.startupPolicyOrder.orValue('') == 'InOrder'),
          'exclusive': [j.template.?metadata.annotations.orValue({}), object.metadata.annotations]
            .filter(a, 'alpha.jobset.sigs.k8s.io/exclusive-topology' in a)
            .map(a, 'alpha.jobset.sigs.k8s.io/node-selector' in a ? '' : a['alpha.jobset.sigs.k8s.io/exclusive-topology'])[?0].orValue('')})
    # A Job with an exclusive domain has only its first pod until that is bound. Such Jobs are segments, each of its own length.
    # They are a gang each where their keys differ, or where a Job is late: nothing would keep its held room out of their domains.
    - name: plans
      expression: >-
        jobs.transformMapEntry(i, j, {j.name: [jobs.filter(o, o.stage == j.stage)].map(stage, {
          'job': dyn(j),
          'apart': dyn(stage.size() > 1 && stage.exists(o, o.exclusive != '' && stage.exists(p, p.late || !(p.exclusive in ['', o.exclusive])))),
          'longest': dyn(stage.map(o, o.exclusive != '' ? o.each : 0).max()),
          'stage': dyn(stage)})[0]})
    - {name: done, expression: "object.?status.replicatedJobsStatus.orValue([]).transformMapEntry(i, s, {s.name: s.?succeeded.orValue(0)})"}
  podVariables:
    - {name: plan, expression: "plans[marks['jobset.sigs.k8s.io/replicatedjob-name']]"}
    - {name: members, expression: "plan.apart ? [plan.job] : plan.stage"}
    - {name: sizes, expression: "members.transformMapEntry(i, j, {j.name: plan.apart ? j.each : j.each * j.replicas})"}
    - {name: mixed, expression: "members.size() > 1 && plan.longest > 0"}
    - {name: index, expression: "int(marks[?'batch.kubernetes.io/job-completion-index'].orValue('-1'))"}
  staged: "stages.max() > 0 || plan.apart"
  gang: "plan.apart ? owner.name : object.metadata.name + (stages.max() > 0 ? '-' + plan.stage[0].name : '')"
  role: plan.job.name
  roles: "members.transformMapEntry(i, j, plan.apart || !j.late, {j.name: j.exclusive == '' ? sizes[j.name] : plan.apart ? 1 : j.replicas})"
  late: >-
    members.filter(j, j.exclusive != '' || j.late && !plan.apart).map(j, {'role': j.name, 'count': sizes[j.name], 'template': j.template,
      'series': dyn(mixed ? j.name : ''), 'segmentSize': dyn(mixed ? j.each : 0)})
  roleMarks: "members.transformMapEntry(i, j, !j.late && sizes[j.name] > 0, {j.name: j.marks})"
  # A stated size below that of a lone Job asks for a part of it.
  replica: owner.name
  replicaSize: "plan.job.replicas > 1 ? plan.job.each : 1"
  finished: "plan.apart ? {} : members.transformMapEntry(i, j, {j.name: done[?j.name].orValue(0) * j.each})"
  segmentSize: "!mixed ? 0 : plan.job.exclusive != '' ? plan.job.each : -1"
  series: "plan.job.exclusive != '' ? plan.job.name : ''"
  rank: "plan.job.exclusive != '' && !plan.apart && index >= 0 ? int(marks['jobset.sigs.k8s.io/job-index']) * plan.job.each + index : index"
  keys:
    muster.dev/segment-topology: plan.job.exclusive
    muster.dev/topology-exempt: "plan.job.exclusive != '' ? 'false' : ''"
    muster.dev/segment-size: "plan.job.exclusive != '' ? string(mixed ? plan.longest : plan.job.each) : ''"

- name: LeaderWorkerSet
  group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  versions: [v1]
  marks: [leaderworkerset.sigs.k8s.io/name]
  podVariables:
    # The pod's own size is that of its revision.
    - {name: workers, expression: "int(marks[?'leaderworkerset.sigs.k8s.io/size'].orValue(string(object.spec.leaderWorkerTemplate.?size.orValue(1)))) - 1"}
    - {name: exclusive, expression: "marks[?'leaderworkerset.sigs.k8s.io/exclusive-topology'].orValue('')"}
    - {name: waits, expression: "exclusive != '' || object.spec.?startupPolicy.orValue('') == 'LeaderReady'"}
    - {name: index, expression: "int(marks['leaderworkerset.sigs.k8s.io/worker-index'])"}
    - {name: leader, expression: "index == 0 ? pod.metadata.name : owner.name"}
  gang: leader
  role: "index == 0 ? 'leader' : 'worker'"
  roles: "{'leader': 1, 'worker': waits ? 0 : workers}"
  late: >-
    waits ? [{'role': dyn('worker'), 'count': dyn(workers), 'template': object.spec.leaderWorkerTemplate.workerTemplate, 'statefulSet': dyn({
      'name': dyn(leader), 'firstOrdinal': dyn(1), 'volumeClaimTemplates': object.spec.leaderWorkerTemplate.?volumeClaimTemplates.orValue([])})}] : []
  replicaSize: workers + 1
  replica: leader
  revision: marks[?'leaderworkerset.sigs.k8s.io/template-revision-hash'].orValue('')
  series: "'all'"
  rank: index
  keys:
    muster.dev/topology-required: exclusive
    # The workers select the domain of their leader, though that may have no GPU.
    muster.dev/topology-exempt: "exclusive != '' ? 'false' : ''"

- &kubeflow
  name: PyTorchJob
  group: kubeflow.org
  kind: PyTorchJob
  versions: [v1]
  fields: [spec, status.replicaStatuses]
  marks: [training.kubeflow.org/operator-name=pytorchjob-controller]
  variables:
    # Each kind has its own name for the field.
    - name: specs
      expression: "object.spec[object.spec.filter(field, field.endsWith('ReplicaSpecs'))[0]].transformMapEntry(role, s, {role.lowerAscii(): s})"
    - {name: counts, expression: "specs.transformMap(role, s, int(s.?replicas.orValue(role == 'worker' && 'launcher' in specs ? 0 : 1)))"}
    - {name: first, expression: "['chief', 'master', 'launcher'].map(role, counts[?role].orValue(0)).sum()"}
    # This launcher is created only once every worker is ready, so fewer are of no use.
    - {name: patient, expression: "object.spec.?launcherCreationPolicy.orValue('') == 'WaitForWorkersReady'"}
    # That of kubeflow.org/v1 cannot run before its workers, and is safe to take for late however soon it is created.
    - {name: waits, expression: "'launcher' in counts && counts[?'worker'].orValue(0) > 0 && (patient || object.apiVersion == 'kubeflow.org/v1')"}
    - {name: elastic, expression: "object.spec.?elasticPolicy.orValue({})"}
    - name: early
      expression: >-
        counts.transformMap(role, count, waits && role == 'launcher' ? 0 :
          role == 'worker' ? math.least(count, int(elastic.?minReplicas.orValue(elastic.?maxReplicas.orValue(count)))) : count)
    - {name: total, expression: "early.transformList(role, count, int(count)).sum()"}
    - name: shown
      expression: >-
        specs.transformMap(role, s, early[role] > 0, merged([s.?template.metadata.labels.orValue({}), s.?template.metadata.annotations.orValue({}),
          {'spec.schedulerName': s.?template.spec.schedulerName.orValue('')}]))
    # minAvailable counts the launcher.
    - name: least
      expression: >-
        patient || !object.spec.?runPolicy.schedulingPolicy.minAvailable.hasValue() ? total :
        math.least(total, int(object.spec.runPolicy.schedulingPolicy.minAvailable) - (waits ? 1 : 0))
  podVariables:
    - {name: role, expression: "marks[?'training.kubeflow.org/replica-type'].orValue(marks[?'training.kubeflow.org/job-role'].orValue('')).lowerAscii()"}
    - {name: index, expression: "int(marks[?'training.kubeflow.org/replica-index'].orValue('0'))"}
  gang: object.metadata.name
  role: role
  size: least
  roles: "least == total ? early : waits ? {'worker': math.greatest(least, 1)} : early.transformMap(role, count, role != 'worker' && count == 1, count)"
  roleMarks: shown
  late: "waits ? [{'role': dyn('launcher'), 'count': dyn(1), 'template': specs['launcher'].template}] : []"
  finished: "object.?status.replicaStatuses.orValue({}).transformMapEntry(role, s, {role.lowerAscii(): s.?succeeded.orValue(0)})"
  # The master is rank 0 of the workers' world. A launcher is one only if it works too, and then their indexes allow for it.
  series: "role in ['chief', 'master', 'worker'] || role == 'launcher' && object.spec.?runLauncherAsWorker.orValue(false) ? 'all' : ''"
  rank: "role == 'worker' && !('launcher' in counts) ? first + index : index"
  keys:
    muster.dev/queue: object.spec.?runPolicy.schedulingPolicy.queue.orValue('')
- {<<: *kubeflow, name: TFJob, kind: TFJob, marks: [training.kubeflow.org/operator-name=tfjob-controller]}
- {<<: *kubeflow, name: XGBoostJob, kind: XGBoostJob, marks: [training.kubeflow.org/operator-name=xgboostjob-controller]}
- {<<: *kubeflow, name: PaddleJob, kind: PaddleJob, marks: [training.kubeflow.org/operator-name=paddlejob-controller]}
- {<<: *kubeflow, name: JAXJob, kind: JAXJob, marks: [training.kubeflow.org/operator-name=jaxjob-controller]}
- <<: *kubeflow
  name: MPIJob
  kind: MPIJob
  versions: [v2beta1, v1]
  marks: [training.kubeflow.org/operator-name=mpi-operator, training.kubeflow.org/operator-name=mpijob-controller]

# A RayJob or RayService owns a RayCluster. Their submitter is a Job of its own, and so in no gang.
- name: RayCluster
  group: ray.io
  kind: RayCluster
  versions: [v1]
  recreatedBy: RayJob
  marks: [ray.io/node-type=head, ray.io/node-type=worker]
  variables:
    # Each cluster of a RayJob has a new name.
    - name: name
      expression: >-
        object.metadata.labels[?'ray.io/originated-from-crd'].orValue('') == 'RayJob' ?
        object.metadata.labels[?'ray.io/originated-from-cr-name'].orValue(object.metadata.name) : object.metadata.name
    - name: groups
      expression: >-
        object.spec.?workerGroupSpecs.orValue([]).transformMapEntry(i, g, !g.?suspend.orValue(false), {g.groupName: int(g.?numOfHosts.orValue(1)) * (
          object.spec.?enableInTreeAutoscaling.orValue(false) ? int(g.?minReplicas.orValue(0)) :
          math.least(math.greatest(int(g.?replicas.orValue(0)), int(g.?minReplicas.orValue(0))), int(g.?maxReplicas.orValue(2147483647))))})
    - {name: hosts, expression: "object.spec.?workerGroupSpecs.orValue([]).transformMapEntry(i, g, {g.groupName: int(g.?numOfHosts.orValue(1))})"}
    - name: shown
      expression: >-
        ([{'groupName': dyn('headgroup'), 'template': object.spec.?headGroupSpec.template.orValue({})}] +
          object.spec.?workerGroupSpecs.orValue([]).filter(g, groups[?g.groupName].orValue(0) > 0)).transformMapEntry(i, g, {g.groupName:
            merged([g.?template.metadata.labels.orValue({}), g.?template.metadata.annotations.orValue({}), {'spec.schedulerName': g.?template.spec.schedulerName.orValue('')}])})
  podVariables:
    - {name: duty, expression: "marks[?'ray.io/node-type'].orValue('')"}
  gang: "duty in ['head', 'worker'] ? name : ''"
  role: "duty == 'head' ? 'headgroup' : marks['ray.io/group']"
  roles: "[groups, {'headgroup': 1}].transformMapEntry(i, part, part)"
  roleMarks: shown
  replica: marks[?'ray.io/worker-group-replica-name'].orValue('')
  replicaSize: "duty == 'head' ? 1 : hosts[?marks['ray.io/group']].orValue(1)"
  rank: >-
    'ray.io/worker-group-replica-index' in marks ?
    int(marks['ray.io/worker-group-replica-index']) * hosts[?marks['ray.io/group']].orValue(1) + int(marks[?'ray.io/replica-host-index'].orValue('0')) : -1

# A gang goes by its first role, in order of name. So executors need no driver where that runs elsewhere, nor TaskManagers a JobManager.
- name: SparkApplication
  group: sparkoperator.k8s.io
  kind: SparkApplication
  versions: [v1beta2]
  namedBy: [sparkoperator.k8s.io/app-name]
  variables:
    - {name: executor, expression: "object.spec.?executor.orValue({})"}
    - {name: conf, expression: "object.spec.?sparkConf.orValue({})"}
    - {name: dynamic, expression: "object.spec.?dynamicAllocation.orValue({})"}
    - {name: instances, expression: "executor.?instances.or(conf[?'spark.executor.instances'])"}
    - name: executors
      expression: >-
        !dynamic.?enabled.orValue(conf[?'spark.dynamicAllocation.enabled'].orValue('').lowerAscii() == 'true') ? int(instances.orValue(2)) :
        math.greatest([1, int(instances.orValue(0))] +
          ['minExecutors', 'initialExecutors'].map(field, int(dynamic[?field].orValue(conf[?('spark.dynamicAllocation.' + field)].orValue(dyn(0))))))
    - {name: heap, expression: "mebibytes(executor.?memory.orValue(conf[?'spark.executor.memory'].orValue('1g')), 'm')"}
    - name: factor
      expression: >-
        double(conf[?'spark.executor.memoryOverheadFactor'].or(object.spec.?memoryOverheadFactor).or(conf[?'spark.kubernetes.memoryOverheadFactor'])
          .orValue(object.spec.?type.orValue('') in ['Python', 'R'] ? '0.4' : '0.1'))
    - name: memory
      expression: >-
        heap + executor.?memoryOverhead.or(conf[?'spark.executor.memoryOverhead']).optMap(size, mebibytes(size, 'm')).orValue(math.greatest(384, int(double(heap) * factor))) +
        (object.spec.?type.orValue('') == 'Python' ? mebibytes(conf[?'spark.executor.pyspark.memory'].orValue('0'), 'm') : 0) +
        (conf[?'spark.memory.offHeap.enabled'].orValue('') == 'true' ? mebibytes(conf[?'spark.memory.offHeap.size'].orValue('0'), 'b') : 0)
    - {name: template, expression: "executor.?template.spec.orValue({})"}
    - name: requests
      expression: >-
        [template.?containers[?0].resources.limits.orValue({}),
         'spark.executor.resource.gpu.vendor' in conf ? {conf['spark.executor.resource.gpu.vendor'] + '/gpu': conf[?'spark.executor.resource.gpu.amount'].orValue('0')} : {},
         has(executor.gpu) ? {executor.gpu.name: executor.gpu.quantity} : {},
         {'memory': string(memory) + 'Mi', 'cpu': string(
           executor.?coreRequest.or(conf[?'spark.kubernetes.executor.request.cores']).or(executor.?cores).or(conf[?'spark.executor.cores']).orValue(1))}]
    # Spark itself creates a claim that is named OnDemand, or after an executor.
    - name: volumes
      expression: >-
        (template.?volumes.orValue([]) + object.spec.?volumes.orValue([]).filter(v, executor.?volumeMounts.orValue([]).exists(m, m.name == v.name)))
          .filter(v, !v.?persistentVolumeClaim.claimName.orValue('').matches('^OnDemand$|SPARK_EXECUTOR_ID'))
    - name: selectors
      expression: >-
        [template.?nodeSelector.orValue({}), object.spec.?nodeSelector.orValue({}), executor.?nodeSelector.orValue({})] +
        ['spark.kubernetes.node.selector.', 'spark.kubernetes.executor.node.selector.'].map(prefix,
          conf.transformMapEntry(key, value, key.startsWith(prefix), {key.substring(prefix.size()): value}))
  gang: "'spark-role' in marks ? object.metadata.name : ''"
  role: marks['spark-role']
  roles: "{marks['spark-role']: 1}"
  dispensable: true
  staged: "true"
  late: >-
    [{'role': dyn('executor'), 'count': dyn(executors), 'template': dyn({'spec': {
      'containers': dyn([{'resources': {'requests': merged(requests)}}] + executor.?sidecars.orValue([])),
      'volumes': volumes,
      'resourceClaims': template.?resourceClaims.orValue([]),
      'nodeSelector': merged(selectors),
      'affinity': executor.?affinity.orValue(template.?affinity.orValue({})),
      'tolerations': template.?tolerations.orValue([]) + executor.?tolerations.orValue([])}})}]
  keys:
    muster.dev/queue: object.spec.?batchSchedulerOptions.queue.orValue('')

- name: spark-submit
  marks: [spark-app-selector]
  gang: "'spark-role' in marks ? marks['spark-app-selector'] : ''"
  role: marks['spark-role']
  roles: "{marks['spark-role']: 1}"
  dispensable: true
  late: "[{'role': dyn('executor'), 'count': dyn(1)}]"

- name: FlinkDeployment
  group: flink.apache.org
  kind: FlinkDeployment
  versions: [v1beta1]
  variables:
    - {name: manager, expression: "object.spec.?taskManager.orValue({})"}
    - {name: conf, expression: "object.spec.?flinkConfiguration.orValue({})"}
    - {name: slots, expression: "math.greatest(1, int(conf[?'taskmanager.numberOfTaskSlots'].orValue(conf.?taskmanager.numberOfTaskSlots.orValue(1))))"}
    - {name: parallelism, expression: "has(object.spec.job) ? math.greatest(1, int(object.spec.job.?parallelism.orValue(conf[?'parallelism.default'].orValue(1)))) : 0"}
    - {name: managers, expression: "int(manager.?replicas.orValue((parallelism + slots - 1) / slots))"}
    - {name: templates, expression: "[object.spec.?podTemplate.spec.orValue({}), manager.?podTemplate.spec.orValue({})]"}
    # Flink sets the main container's CPU and memory itself, and leaves it the rest.
    - name: requests
      expression: >-
        templates.map(t, t.?containers.orValue([]).filter(c, c.name == 'flink-main-container')[?0].resources.limits.orValue({})) + [
          conf.transformMapEntry(key, name, key.startsWith('external-resource.') && key.endsWith('.kubernetes.config-key'),
            {name: string(conf[?key.replace('.kubernetes.config-key', '.amount')].orValue(dyn(0)))}),
          {'cpu': string(manager.?resource.cpu.orValue(conf[?'kubernetes.taskmanager.cpu.amount'].orValue(slots))),
           'memory': string(mebibytes(manager.?resource.memory.orValue(conf[?'taskmanager.memory.process.size'].orValue('0')), 'b')) + 'Mi'}]
  gang: "marks[?'component'].orValue('') in ['jobmanager', 'taskmanager'] ? object.metadata.name : ''"
  role: marks['component']
  roles: "{marks['component']: 1}"
  dispensable: true
  staged: "true"
  late: >-
    [{'role': dyn('taskmanager'), 'count': dyn(managers), 'template': dyn({'spec': {
      'containers': dyn([{'resources': {'requests': merged(requests)}}]),
      'volumes': templates.map(t, t.?volumes.orValue([])).flatten(),
      'resourceClaims': templates[1].?resourceClaims.orValue(templates[0].?resourceClaims.orValue([])),
      'nodeSelector': merged(templates.map(t, t.?nodeSelector.orValue({}))),
      'affinity': templates[1].?affinity.orValue(templates[0].?affinity.orValue({})),
      'tolerations': templates.map(t, t.?tolerations.orValue([])).flatten()}})}]

- name: Flink
  marks: [type=flink-native-kubernetes]
  gang: "marks[?'component'].orValue('') in ['jobmanager', 'taskmanager'] ? marks[?'app'].orValue('') : ''"
  role: marks['component']
  roles: "{marks['component']: 1}"
  dispensable: true
  late: "[{'role': dyn('taskmanager'), 'count': dyn(1)}]"

# Ordinary replicas are independent. Those of a multi-node predictor surge all at once, so each generation is a gang.
- name: InferenceService
  group: serving.kserve.io
  kind: InferenceService
  versions: [v1beta1]
  fields: [spec.predictor.workerSpec.pipelineParallelSize]
  marks: [isvc.generation]
  podVariables:
    - name: nodes
      expression: >-
        [pod.spec.containers.map(c, c.?env.orValue([])).flatten().filter(e, has(e.value))].map(env,
          env.filter(e, e.name == 'RAY_NODE_COUNT') + env.filter(e, e.name == 'PIPELINE_PARALLEL_SIZE'))[0]
    - {name: head, expression: "!marks[?'app'].orValue('').endsWith('-worker')"}
  gang: "'isvc.generation' in marks && marks[?'component'].orValue('') == 'predictor' ? object.metadata.name + '-' + marks['isvc.generation'] : ''"
  role: "head ? 'head' : 'worker'"
  roles: "{'head': 1, 'worker': int(nodes[?0].value.orValue(object.?spec.predictor.workerSpec.pipelineParallelSize.orValue(2))) - 1}"

- name: Job
  group: batch
  kind: Job
  versions: [v1]
  fields: [spec.parallelism, spec.completions, status.succeeded, status.failed]
  onRequest: true
  # Kueue admits a Job whole, and a topology means nothing to a gang of one.
  marks: [kueue.x-k8s.io/queue-name, kueue.x-k8s.io/podset-required-topology, kai.scheduler/topology-required-placement, volcano.sh/network-topology-highest-tier]
  gang: object.metadata.name
  size: math.least(int(object.?spec.parallelism.orValue(1)), int(object.?spec.completions.orValue(object.?spec.parallelism.orValue(1))))
  finished: "{'': object.?status.succeeded.orValue(0)}"

- name: StatefulSet
  group: apps
  kind: StatefulSet
  versions: [v1]
  fields: [spec.replicas, spec.podManagementPolicy, spec.ordinals, spec.volumeClaimTemplates, status.updateRevision]
  onRequest: true
  marks: [kueue.x-k8s.io/podset-required-topology, kai.scheduler/topology-required-placement, volcano.sh/network-topology-highest-tier]
  variables:
    - {name: replicas, expression: "int(object.?spec.replicas.orValue(1))"}
    - {name: ordered, expression: "object.?spec.podManagementPolicy.orValue('') != 'Parallel'"}
  gang: object.metadata.name
  size: "ordered ? 1 : replicas"
  late: >-
    ordered ? [{'count': dyn(replicas), 'statefulSet': dyn({
      'name': object.metadata.name, 'firstOrdinal': object.?spec.ordinals.start.orValue(0), 'volumeClaimTemplates': object.?spec.volumeClaimTemplates.orValue([])})}] : []

- name: ReplicaSet
  group: apps
  kind: ReplicaSet
  versions: [v1]
  fields: [spec.replicas]
  onRequest: true
  marks: [volcano.sh/network-topology-highest-tier]
  gang: object.metadata.name
  # In a rolling update, a ReplicaSet has only a part of its Deployment's replicas.
  size: >-
    math.greatest(int(object.metadata.annotations[?'deployment.kubernetes.io/desired-replicas'].orValue('0')), int(object.?spec.replicas.orValue(1)))
