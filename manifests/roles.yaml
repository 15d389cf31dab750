# One gang from two Deployments. Nothing starts until one prefill pod and two decode pods can.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefill
spec:
  replicas: 2
  selector:
    matchLabels: {app: prefill}
  template:
    metadata:
      labels: {app: prefill}
      annotations:
        muster.dev/gang: llm
        muster.dev/gang-size: "3"
        muster.dev/role: prefill
        muster.dev/role-size: "1"
    spec:
      schedulerName: muster
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 8
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  replicas: 3
  selector:
    matchLabels: {app: decode}
  template:
    metadata:
      labels: {app: decode}
      annotations:
        muster.dev/gang: llm
        muster.dev/gang-size: "3"
        muster.dev/role: decode
        muster.dev/role-size: "2"
    spec:
      schedulerName: muster
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 4
