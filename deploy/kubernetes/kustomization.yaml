# Braid's nine services. docs/operations.md shows the overlay and the Secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - replicas.yaml
  - network.yaml
  - files.yaml

patches:
  - path: common.yaml
    target: {kind: StatefulSet}

labels:
  - pairs: {app.kubernetes.io/part-of: braid}
    includeSelectors: true

configMapGenerator:
  - name: braid
    literals:
      - KAFKA_BROKERS=kafka:9092
