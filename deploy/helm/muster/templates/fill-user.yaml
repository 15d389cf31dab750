{{- /* Only a live cluster lists kinds. Without one, its version must tell. */ -}}
{{- $apis := .Capabilities.APIVersions -}}
{{- $served := ternary ($apis.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) ($apis.Has "v1/Pod") -}}
{{- if and .Values.fillInUser $served -}}
{{- $labels := include "muster.labels" "scheduler" -}}
{{- /* The deepest schedulerName is that of a JobSet's pods. */ -}}
{{- $depth := 8 -}}
# Writes the submitter's name on new work for Muster. It goes in the object's own metadata, from where it counts for all its pods.
# A template is never touched, since that would roll a Deployment, and a Job's cannot change.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: muster-fill-user, labels: {{ $labels }}}
spec:
  # Work without a name belongs to its namespace.
  failurePolicy: Ignore
  # A webhook may yet set schedulerName.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules: {{- include "muster.keyHolders" . | trim | nindent 6 }}
  # All that decides is here, and not in variables, because a request that matches fails until the API server has loaded its kind's schema.
  matchConditions:
    - name: unnamed
      expression: "!object.metadata.?annotations[?'muster.dev/user'].hasValue() && !object.metadata.?labels[?'muster.dev/user'].hasValue()"
    # An update that drops the name, as kubectl replace does, gets it back. Otherwise it must be this request that gives the work to Muster.
    # The search for schedulerName is nested as deep as the deepest template. A TrainJob's is mostly in its runtime.
    - name: newToMuster
      expression: >-
        oldObject != null && (oldObject.metadata.?annotations[?'muster.dev/user'].hasValue() || oldObject.metadata.?labels[?'muster.dev/user'].hasValue()) ||
        oldObject == null && request.kind.kind == 'TrainJob' ||
        oldObject == null && request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in {{ include "muster.profiles" . }} ||
        !(request.kind.kind in ['Pod', 'TrainingRuntime']) &&
        [{{ include "muster.profiles" . }}].exists(profiles, [dyn(object), dyn(oldObject)].map(root, root != null && [root.spec].exists(node,
        {{- range until $depth }}
        (type(node) == map || type(node) == list) && node.exists(key, node, string(key) == 'schedulerName' ? node in profiles : string(key) != 'containers' &&
        {{- end }}
        false{{ repeat $depth ")" }})) == [true, false])
    # What a controller makes has the user of its owner, or else none. Older releases of Spark's operator give a driver its owner later.
    - name: notByAController
      expression: >-
        oldObject != null && (oldObject.metadata.?annotations[?'muster.dev/user'].hasValue() || oldObject.metadata.?labels[?'muster.dev/user'].hasValue()) ||
        [request.userInfo.username.startsWith('system:serviceaccount:')].exists(isAccount,
        [has(object.metadata.ownerReferences) || object.metadata.?labels[?'sparkoperator.k8s.io/app-name'].hasValue()].exists(isOwned,
        !isAccount && !isOwned ||
        isAccount != isOwned && !authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed()))
  variables:
    - name: earlier
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'muster.dev/user'].or(oldObject.metadata.?labels[?'muster.dev/user']).orValue('')"
    - {name: user, expression: "variables.earlier != '' ? variables.earlier : request.userInfo.username"}
    # The scheduler would refuse the pods of a longer name.
    - {name: isValid, expression: "size(bytes(variables.user)) <= 253 && !variables.user.matches(r'\\p{Cc}')"}
    - name: isMusters
      expression: >-
        request.kind.kind != 'TrainJob' || oldObject != null || namespaceObject.metadata.?labels[?'muster.dev/queue'].hasValue() ||
        [object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(keys, keys.exists(key, key.startsWith('muster.dev/'))) ||
        dyn(object).spec.?runtimePatches.orValue([]).exists(patch, patch.?trainingRuntimeSpec.template.spec.replicatedJobs.orValue([]).exists(job,
        job.?template.spec.template.spec.schedulerName.orValue('') in {{ include "muster.profiles" . }}))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.isValid || !variables.isMusters ? [] : has(object.metadata.annotations) ?
          [JSONPatch{op: 'add', path: '/metadata/annotations/muster.dev~1user', value: variables.user}] :
          [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'muster.dev/user': variables.user}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: muster-fill-user, labels: {{ $labels }}}
spec:
  policyName: muster-fill-user
{{- end }}
