# Bob's notebook, with 2 GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: notebook
  namespace: robotics
  annotations:
    muster.dev/user: bob
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 2
