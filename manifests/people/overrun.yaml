# Bob's test run, which takes longer than its time limit.
apiVersion: batch/v1
kind: Job
metadata:
  name: overrun
  namespace: robotics
  annotations:
    muster.dev/user: bob
    muster.dev/gang: "true"
    muster.dev/time-limit: 3s
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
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
              nvidia.com/gpu: 1
