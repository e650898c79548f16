apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openclaw
resources:
  - namespace.yaml
  - supervisor.yaml
  - nodes.yaml
images:
  # Add newName, with the place that you pushed the image to.
  - name: openclaw-supervisor
    newTag: 0.1.0
# An edit gives the map a new name, which restarts its pods.
configMapGenerator:
  - name: openclaw-supervisor
    files: [openclaw.json]
  - name: openclaw-node
    files: [node.json5]
