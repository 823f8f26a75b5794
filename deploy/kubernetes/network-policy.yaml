# Everything is refused but DNS, and what the other policies allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: { app: redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - { key: app, operator: In, values: [coordinator, worker] }
      ports:
        - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-redis-and-collector
spec:
  podSelector:
    matchExpressions:
      - { key: app, operator: In, values: [coordinator, worker] }
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { app: redis }
      ports:
        - port: 6379
    - to:
        - namespaceSelector:
            matchLabels: { convoke-monitoring: "true" }
      ports:
        - port: 4317
        - port: 4318
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: { app: coordinator }
  policyTypes: [Ingress]
  ingress:
    # From anywhere, since it takes TLS and a token.
    - ports:
        - port: 7420
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: { app: worker }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { convoke-monitoring: "true" }
      ports:
        - port: 7421
  egress:
    - to:
        - podSelector:
            matchLabels: { app: coordinator }
      ports:
        - port: 7420
    # Agents reach what their worker reaches: providers and the web, but no private network or metadata service.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - port: 80
        - port: 443
