# Apply it with ./up, which makes the secrets that these refer to.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: convoke
resources:
  - namespace.yaml
  - redis.yaml
  - coordinator.yaml
  - worker.yaml
  - network-policy.yaml
configMapGenerator:
  - name: config
    files: [config.toml]
images:
  # Build deploy/Dockerfile, push it, and name it here.
  - name: convoke
    newName: registry.example/convoke
    newTag: 0.1.0
