# A base for your own kustomization, which sets the images: see docs/tasks/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [muster.yaml]
