# Other schedulers' groups, and then their markers. The first entry that gives a gang, a key or a rank decides it.

- &native
  name: PodGroup
  group: scheduling.k8s.io
  kind: PodGroup
  versions: [v1beta1, v1alpha3, v1alpha2]
  namedBy: [spec.schedulingGroup.podGroupName]
  parent: {kind: CompositePodGroup, versions: [v1beta1, v1alpha3], namedBy: spec.parentCompositePodGroupName}
  podVariables:
    - {name: line, expression: "([object] + parents).reverse()"}
    - {name: root, expression: "line[0].spec"}
    # The gang is the outermost group that ties what lies in it together. tied lists the groups from that one down.
    - name: ties
      expression: >-
        line.transformList(i, g, has(g.spec.schedulingPolicy.gang) || g.spec.?disruptionMode.all.hasValue() ||
          g.spec.?schedulingConstraints.topology[?0].hasValue(), i)
    - {name: tied, expression: "line.slice(ties[?0].orValue(line.size()), line.size())"}
    - {name: level, expression: "tied[?0].spec.schedulingConstraints.topology[?0].key.orValue('')"}
    - {name: prioritized, expression: "root.?priorityClassName.orValue('') != '' || root.?priority.orValue(0) != 0"}
  gang: "tied.size() == 1 ? object.metadata.name : ''"
  size: object.spec.schedulingPolicy.?gang.minCount.orValue(1)
  subgroups: "tied.size() == 1 && object.spec.?disruptionMode.all.hasValue() ? [{'name': object.metadata.name, 'indivisible': dyn(true)}] : []"
  priority: "prioritized && has(root.priority) ? root.priority : null"
  neverPreempts: root.?preemptionPolicy.orValue('') == 'Never'
  warnings: >-
    [prioritized && has(root.priority) && pod.spec.?priorityClassName.orValue('') != '' && pod.spec.?priority.orValue(0) != root.priority ?
     'its own priorityClassName has no effect, since the priority of its group counts' : '']
  keys:
    muster.dev/topology-required: level
    # Kubernetes keeps every pod of the group in the domain.
    muster.dev/topology-exempt: "level != '' ? 'false' : ''"

- <<: *native
  name: CompositePodGroup    # The package podgroups knows these gangs by this name.
  warnings: ""
  gang: "tied.size() > 1 ? tied[0].metadata.name : ''"
  size: "1"
  role: object.metadata.name
  subgroups: >-
    tied.size() < 2 ? [] : tied.transformList(i, g, {
      'name': g.metadata.name,
      'required': dyn(i == 0 ? '' : g.spec.?schedulingConstraints.topology[?0].key.orValue('')),
      'minimum': g.spec.schedulingPolicy.?gang.minGroupCount.or(g.spec.schedulingPolicy.?gang.minCount).orValue(1),
      'indivisible': dyn(g.spec.?disruptionMode.all.hasValue())})

- name: Volcano PodGroup
  group: scheduling.volcano.sh
  kind: PodGroup
  versions: [v1beta1]
  namedBy: [scheduling.k8s.io/group-name, scheduling.volcano.sh/group-name]
  variables:
    - {name: spec, expression: "object.?spec.orValue({})"}
    - {name: parts, expression: "spec.?subGroupPolicy.orValue([]).filter(p, has(p.networkTopology) && p.networkTopology.?mode.orValue('hard') == 'hard')"}
    # The first is the gang's, and the second its subgroups'.
    - name: tiers
      expression: >-
        [spec.?networkTopology.orValue({}), parts[?0].networkTopology.orValue({})].map(t,
          t.?highestTierName.orValue('') != '' ? 'tier.muster.dev/' + t.highestTierName :
          has(t.highestTierAllowed) ? 'tier.muster.dev/' + string(math.greatest(1, int(t.highestTierAllowed))) : '')
    - {name: hard, expression: "spec.?networkTopology.mode.orValue('hard') == 'hard'"}
  podVariables:
    # A pod is in the first subgroup policy that selects it.
    - name: subgroup
      expression: >-
        spec.?subGroupPolicy.orValue([]).filter(p, p.?labelSelector.matchLabels.orValue({}).all(key, value, marks[?key].orValue('') == value) &&
          p.?labelSelector.matchExpressions.orValue([]).all(e, e.operator in ['In', 'Exists'] == (e.key in marks && (!has(e.values) || marks[e.key] in e.values))) &&
          p.?matchLabelKeys.orValue([]).all(key, key in marks))[?0].orValue({})
  fault: >-
    parts.exists(p, p.?subGroupSize.orValue(1) != parts[0].?subGroupSize.orValue(1) || p.networkTopology != parts[0].networkTopology) ?
    'subgroups that differ in size or topology are not supported; use one muster.dev/segment-size and muster.dev/segment-topology' :
    spec.?topologyAffinity.orValue({}).exists(rule, spec.topologyAffinity[rule].?required.orValue([]).size() > 0) ?
    'a required topologyAffinity is not supported; give the pods an affinity or anti-affinity, with a switch label as its topologyKey' : ''
  warnings: &groupPriority >-
    [object.?spec.priorityClassName.orValue('')].filter(class, class != '' && class != pod.spec.?priorityClassName.orValue('')).map(class,
      'the priorityClassName of its PodGroup, ' + class + ', has no effect; set spec.priorityClassName in the pod')
  gang: object.metadata.name
  size: spec.?minMember.orValue(1)
  role: marks[?'volcano.sh/task-spec'].orValue('')
  # Volcano ignores the tasks' minimums where they add up to more than the group's.
  roles: >-
    spec.?minTaskMember.orValue({}).transformList(task, least, int(least)).sum() <= spec.?minMember.orValue(1) ? spec.?minTaskMember.orValue({}) : {}
  replica: "([subgroup.?name.orValue('')] + subgroup.?matchLabelKeys.orValue([]).map(key, marks[key])).join('/')"
  replicaSize: "subgroup.?matchLabelKeys.orValue([]).size() > 0 ? subgroup.?subGroupSize.orValue(1) : 1"
  rank: int(marks[?'volcano.sh/task-index'].orValue('-1'))
  dispensable: true
  # This is how Spark and Flink ask for room. A Volcano Job's total is only that of one of its pods.
  late: >-
    spec.?minMember.orValue(1) <= 1 && has(spec.minResources) && !('volcano.sh/job-name' in marks) ?
    [{'role': dyn(marks[?'volcano.sh/task-spec'].orValue('')), 'total': spec.minResources}] : []
  keys:
    muster.dev/queue: "spec.?queue.orValue('default') == 'default' ? '' : spec.queue"
    muster.dev/topology-required: "hard ? tiers[0] : ''"
    muster.dev/topology-preferred: "hard ? '' : tiers[0]"
    muster.dev/segment-size: "tiers[1] != '' ? string(parts[0].?subGroupSize.orValue(1)) : ''"
    muster.dev/preemptible: >-
      object.metadata.?annotations[?'volcano.sh/preemptable'].or(object.metadata.?labels[?'volcano.sh/preemptable']).orValue('') == 'false' &&
      !('volcano.sh/preemptable' in marks) ? 'false' : ''
    muster.dev/segment-topology: tiers[1]

- name: KAI PodGroup
  group: scheduling.run.ai
  kind: PodGroup
  versions: [v2alpha2]
  namedBy: [pod-group-name]
  variables:
    - {name: spec, expression: "object.?spec.orValue({})"}
    - {name: groups, expression: "spec.?subGroups.orValue([])"}
    - {name: named, expression: "groups.transformMapEntry(i, g, {g.name: g})"}
    # This counts the subgroups that lie directly in each, and in the group itself under the empty name. Optional ones are left out.
    - name: children
      expression: >-
        ([''] + groups.map(g, g.name)).transformMapEntry(i, name, {name: groups.filter(c, c.?parent.orValue('') == name &&
          (c.?minMember.orValue(0) > 0 || groups.exists(d, d.?parent.orValue('') == c.name))).size()})
    # Without a choice among subgroups, the size and the roles say it all.
    - {name: choice, expression: "([spec] + groups).exists(g, has(g.minSubGroup) && g.minSubGroup < children[g.?name.orValue('')])"}
  podVariables:
    - name: path
      expression: >-
        pathTo(named, marks[?'kai.scheduler/subgroup-name'].orValue('')).map(g, {
          'name': g.name,
          'required': g.?topologyConstraint.requiredTopologyLevel.orValue(''),
          'preferred': g.?topologyConstraint.preferredTopologyLevel.orValue(''),
          'minimum': dyn(!choice ? 0 : children[g.name] > 0 ? g.?minSubGroup.orValue(children[g.name]) : g.?minMember.orValue(0))})
  fault: "choice && path.size() == 0 ? 'its PodGroup has a minSubGroup, so it needs the label kai.scheduler/subgroup-name with one of the subgroups' : ''"
  subgroups: >-
    choice ? [{'name': object.metadata.name, 'minimum': spec.?minSubGroup.orValue(children[''])}] + path :
    path.filter(g, g.required != '' || g.preferred != '')
  warnings: *groupPriority
  gang: object.metadata.name
  size: spec.?minMember.orValue(1)
  role: marks[?'kai.scheduler/subgroup-name'].orValue('')
  roles: "groups.transformMapEntry(i, g, !groups.exists(c, c.?parent.orValue('') == g.name), {g.name: g.?minMember.orValue(0)})"
  keys:
    muster.dev/queue: "spec.?queue.orValue('default') == 'default' ? '' : spec.queue"
    muster.dev/preemptible: >-
      spec.?preemptibility.orValue('') == 'non-preemptible' ||
      spec.?preemptibility.orValue('') == '' && has(spec.queue) && pod.spec.?priority.orValue(0) >= 100 ? 'false' : ''
    muster.dev/topology-required: spec.?topologyConstraint.requiredTopologyLevel.orValue('')
    muster.dev/topology-preferred: spec.?topologyConstraint.preferredTopologyLevel.orValue('')

- &plugins
  name: scheduler-plugins PodGroup
  group: scheduling.x-k8s.io
  kind: PodGroup
  versions: [v1alpha1]
  namedBy: [scheduling.x-k8s.io/pod-group]
  gang: object.metadata.name
  size: object.?spec.minMember.orValue(1)
  dispensable: true
  late: "object.?spec.minMember.orValue(1) == 1 && object.?spec.minResources.hasValue() ? [{'total': object.spec.minResources}] : []"
- {<<: *plugins, name: older scheduler-plugins PodGroup, group: scheduling.sigs.k8s.io, namedBy: [pod-group.scheduling.sigs.k8s.io]}

- name: coscheduling labels
  marks: [pod-group.scheduling.sigs.k8s.io/name]
  fault: >-
    marks[?'pod-group.scheduling.sigs.k8s.io/min-available'].orValue('').matches('^[0-9]{1,9}$') ? '' :
    'pod-group.scheduling.sigs.k8s.io/name needs a number in pod-group.scheduling.sigs.k8s.io/min-available'
  gang: marks['pod-group.scheduling.sigs.k8s.io/name']
  size: int(marks['pod-group.scheduling.sigs.k8s.io/min-available'])

- name: Kueue LocalQueue
  group: kueue.x-k8s.io
  kind: LocalQueue
  versions: [v1beta2, v1beta1]
  namedBy: [kueue.x-k8s.io/queue-name]
  optional: true
  keys:
    muster.dev/queue: "object.?spec.clusterQueue.orValue(marks['kueue.x-k8s.io/queue-name'] == 'default' ? '' : marks['kueue.x-k8s.io/queue-name'])"

- name: Kueue pod group
  marks: [kueue.x-k8s.io/pod-group-name]
  fault: >-
    marks[?'kueue.x-k8s.io/pod-group-total-count'].orValue('').matches('^[0-9]{1,9}$') ? '' :
    'kueue.x-k8s.io/pod-group-name needs a number in kueue.x-k8s.io/pod-group-total-count'
  # Kueue puts this on the pods of a StatefulSet or LeaderWorkerSet too, whose own entries know more.
  gang: "'kueue.x-k8s.io/pod-group-serving' in marks && owner.?kind.orValue('') == 'StatefulSet' && 'leaderworkerset.sigs.k8s.io/name' in marks ? '' : marks['kueue.x-k8s.io/pod-group-name']"
  size: "marks[?'kueue.x-k8s.io/pod-group-fast-admission'].orValue('') == 'true' ? 1 : int(marks['kueue.x-k8s.io/pod-group-total-count'])"
  late: "marks[?'kueue.x-k8s.io/pod-group-fast-admission'].orValue('') == 'true' ? [{'count': int(marks['kueue.x-k8s.io/pod-group-total-count'])}] : []"
  dispensable: true
  rank: >-
    int(marks[?marks[?'kueue.x-k8s.io/pod-group-pod-index-label'].orValue('kueue.x-k8s.io/pod-group-pod-index')].orValue('-1')) -
    int(marks[?'kueue.x-k8s.io/pod-index-offset'].orValue('0'))

# Where Kueue itself has placed a pod set, it has pinned the pods with node selectors, and these keys are spent.
- name: Kueue keys
  marks:
    - kueue.x-k8s.io/podset-required-topology
    - kueue.x-k8s.io/podset-preferred-topology
    - kueue.x-k8s.io/podset-slice-required-topology
    - kueue.x-k8s.io/podset-slice-required-topology-constraints
    - kueue.x-k8s.io/max-exec-time-seconds
    - kueue.x-k8s.io/job-min-parallelism
    - kueue.x-k8s.io/priority-class
  podVariables:
    - {name: spent, expression: "'kueue.x-k8s.io/workload' in marks"}
    # Without a name, the subgroup is the pod's role, which is its pod set.
    - name: podSet
      expression: >-
        {'name': marks[?'kueue.x-k8s.io/podset-group-name'].orValue(''),
         'required': marks[?'kueue.x-k8s.io/podset-required-topology'].orValue(''),
         'preferred': marks[?'kueue.x-k8s.io/podset-preferred-topology'].orValue('')}
    # Only a JobSet may leave the size out. Each of its Jobs is then a slice.
    - name: slices
      expression: >-
        spent ? [] :
        'kueue.x-k8s.io/podset-slice-required-topology-constraints' in marks ? fromJSON(marks['kueue.x-k8s.io/podset-slice-required-topology-constraints']) :
        'kueue.x-k8s.io/podset-slice-required-topology' in marks ? [{
          'topology': marks['kueue.x-k8s.io/podset-slice-required-topology'],
          'size': marks[?'kueue.x-k8s.io/podset-slice-size'].orValue('jobset.sigs.k8s.io/jobset-name' in marks ? '16384' : '0')}] : []
  fault: >-
    slices.all(s, has(s.topology) && string(s.?size.orValue(0)).matches('^[1-9][0-9]{0,8}$')) ? '' :
    'each slice of a pod set needs a topology and a size above 0, as in kueue.x-k8s.io/podset-slice-size'
  subgroups: >-
    (spent || podSet.required + podSet.preferred == '' ? [] : [dyn(podSet)]) +
    slices.map(s, dyn({'required': s.topology, 'segmentSize': dyn(int(s.size))}))
  warnings: >-
    ['kueue.x-k8s.io/priority-class' in marks && !('kueue.x-k8s.io/workload' in marks) && pod.spec.?priorityClassName.orValue('') == '' ?
     'kueue.x-k8s.io/priority-class has no effect on Muster; set spec.priorityClassName in the pod' : '']
  gang: "'kueue.x-k8s.io/job-min-parallelism' in marks && owner.?kind.orValue('') == 'Job' ? owner.name : ''"
  size: int(marks['kueue.x-k8s.io/job-min-parallelism'])
  keys:
    muster.dev/time-limit: marks[?'kueue.x-k8s.io/max-exec-time-seconds'].optMap(seconds, seconds + 's').orValue('')

- name: KAI fractions
  marks: [gpu-fraction, gpu-memory, gpu-fraction-num-devices]
  # A label of such a plain name, or an annotation on an owner, is not KAI's.
  fault: >-
    ['gpu-fraction', 'gpu-memory', 'gpu-fraction-num-devices'].filter(key, key in pod.metadata.?annotations.orValue({})).map(key, 'the annotation ' + key +
      ' puts no GPU in the container without KAI; ask for a share or a MIG slice with a ResourceClaim, or for a time-sliced nvidia.com/gpu')[?0].orValue('')

# Their device plugin takes its orders from annotations that only Volcano's scheduler writes.
- name: Volcano shares
  marks:
    - resource:volcano.sh/vgpu-number
    - resource:volcano.sh/vgpu-memory
    - resource:volcano.sh/vgpu-memory-percentage
    - resource:volcano.sh/vgpu-cores
    - resource:volcano.sh/gpu-number
    - resource:volcano.sh/gpu-memory
  fault: >-
    'the resources volcano.sh/vgpu-* and volcano.sh/gpu-* put no GPU in the container without Volcano; ' +
    'ask for nvidia.com/gpu, or for a share or a MIG slice with a ResourceClaim'

- name: KAI keys
  marks:
    - kai.scheduler/queue
    - runai/queue
    - kai.scheduler/preemptibility
    - kai.scheduler/topology-required-placement
    - kai.scheduler/topology-preferred-placement
    - kai.scheduler/segment-topology-required-placement
    - kai.scheduler/segment-topology-preferred-placement
    - kai.scheduler/batch-min-member
    - kai.scheduler/node-pool
  podVariables:
    - {name: queue, expression: "marks[?'kai.scheduler/queue'].or(marks[?'runai/queue']).orValue('')"}
    - {name: preemptibility, expression: "marks[?'kai.scheduler/preemptibility'].orValue('')"}
  warnings: >-
    ['priorityClassName' in marks && marks['priorityClassName'] != pod.spec.?priorityClassName.orValue('') ?
     'the label priorityClassName has no effect; set spec.priorityClassName in the pod' : '',
     'kai.scheduler/node-pool' in marks ? 'kai.scheduler/node-pool has no effect; use a nodeSelector' : '',
     'kai.scheduler/segment-topology-preferred-placement' in marks ?
     'kai.scheduler/segment-topology-preferred-placement has no effect; neighbouring ranks are placed together in any case' : '']
  fault: >-
    marks[?'kai.scheduler/batch-min-member'].orValue('1').matches('^[0-9]{1,9}$') ? '' : 'kai.scheduler/batch-min-member must be a number'
  gang: "'kai.scheduler/batch-min-member' in marks && !('jobset.sigs.k8s.io/jobset-name' in marks) ? owner.?name.orValue('') : ''"
  size: int(marks['kai.scheduler/batch-min-member'])
  keys:
    muster.dev/queue: "queue == 'default' ? '' : queue"
    # Where there is a PodGroup, it says.
    muster.dev/preemptible: >-
      preemptibility == 'non-preemptible' ||
      preemptibility == '' && queue != '' && !('pod-group-name' in marks) && pod.spec.?priority.orValue(0) >= 100 ? 'false' : ''
    muster.dev/topology-required: marks[?'kai.scheduler/topology-required-placement'].orValue('')
    muster.dev/topology-preferred: marks[?'kai.scheduler/topology-preferred-placement'].orValue('')
    muster.dev/segment-topology: marks[?'kai.scheduler/segment-topology-required-placement'].orValue('')
    muster.dev/segment-size: "'kai.scheduler/segment-topology-required-placement' in marks ? marks[?'kai.scheduler/segment-size'].orValue('') : ''"

- name: Volcano keys
  marks:
    - scheduling.volcano.sh/group-min-member
    - scheduling.volcano.sh/queue-name
    - volcano.sh/preemptable
    - volcano.sh/network-topology-highest-tier
    - volcano.sh/cooldown-time
    - volcano.sh/sla-waiting-time
    - sla-waiting-time
  warnings: >-
    ['volcano.sh/cooldown-time' in marks ? 'volcano.sh/cooldown-time has no effect; set minRuntime on its queue' : '',
     'volcano.sh/sla-waiting-time' in marks || 'sla-waiting-time' in marks ? 'sla-waiting-time has no effect; set reserveAfter on its queue' : '']
  fault: >-
    marks[?'scheduling.volcano.sh/group-min-member'].orValue('1').matches('^[0-9]{1,9}$') ? '' : 'scheduling.volcano.sh/group-min-member must be a number'
  gang: "'scheduling.volcano.sh/group-min-member' in marks ? owner.?name.orValue('') : ''"
  size: int(marks['scheduling.volcano.sh/group-min-member'])
  keys:
    muster.dev/queue: "marks[?'scheduling.volcano.sh/queue-name'].orValue('default') == 'default' ? '' : marks['scheduling.volcano.sh/queue-name']"
    muster.dev/preemptible: "marks[?'volcano.sh/preemptable'].orValue('') == 'false' ? 'false' : ''"
    muster.dev/topology-required: >-
      'volcano.sh/network-topology-highest-tier' in marks && marks[?'volcano.sh/network-topology-mode'].orValue('hard').lowerAscii() != 'soft' ?
      'tier.muster.dev/' + marks['volcano.sh/network-topology-highest-tier'] : ''
    muster.dev/topology-preferred: >-
      'volcano.sh/network-topology-highest-tier' in marks && marks[?'volcano.sh/network-topology-mode'].orValue('hard').lowerAscii() == 'soft' ?
      'tier.muster.dev/' + marks['volcano.sh/network-topology-highest-tier'] : ''
