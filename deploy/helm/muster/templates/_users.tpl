{{/* The rules by which a policy sees pods, all that the scheduler takes their keys from, and all that holds their templates. */}}
{{- define "muster.keyHolders" -}}
{{- $more := list
  (dict "apiGroups" (list "") "resources" (list "pods" "replicationcontrollers"))
  (dict "apiGroups" (list "ray.io") "resources" (list "raycronjobs"))
  (dict "apiGroups" (list "trainer.kubeflow.org") "resources" (list "trainingruntimes")) -}}
{{- range concat $more (include "muster.workloadRules" . | fromYamlArray) }}
- {apiGroups: {{ toJson .apiGroups }}, apiVersions: ["*"], operations: [CREATE, UPDATE], resources: {{ toJson .resources }}}
{{- end }}
{{- end }}

{{/* The policy that holds muster.dev/user to the submitter's own name, and muster.dev/time-limit to what the scheduler takes. */}}
{{- define "muster.keysPolicy" -}}
{{- $labels := include "muster.labels" "scheduler" -}}
{{- /* The deepest key is in a pod template among a TrainJob's runtimePatches. */ -}}
{{- $depth := 14 -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-keys, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{- include "muster.keyHolders" . | trim | nindent 6 }}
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
    {{- range until $depth }}
    - name: level{{ add1 . }}
      expression: >-
        variables.level{{ . }}.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    {{- end }}
    # The singular is for Spark's settings, such as spark.kubernetes.driver.label.muster.dev/user.
    - name: found
      expression: >-
        ['user', 'time-limit'].transformMapEntry(i, key, {key: variables.level{{ $depth }}.transformMap(path, value,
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-keys, labels: {{ $labels }}}
spec:
  policyName: muster-keys
  validationActions: [Deny]
{{- end }}
