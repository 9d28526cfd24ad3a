# A server and an agent on each RDMA node. docs/guides/deploy.md says which images and secrets to make first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server
  - agent
images:
  - {name: qpacer, newName: registry.example.com/qpacer}
  - {name: qpacer-agent, newName: registry.example.com/qpacer-agent}
