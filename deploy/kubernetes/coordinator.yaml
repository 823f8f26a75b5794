apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: { app: coordinator }
  ports:
    - { name: https, port: 7420 }
---
# Every coordinator mounts this one volume, so it needs a storage class that can be shared, such as NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: blobs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: coordinator }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
spec:
  replicas: 2
  selector:
    matchLabels: { app: coordinator }
  template:
    metadata:
      labels: { app: coordinator }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: coordinator }
      containers:
        - name: coordinator
          image: convoke
          args: [serve, --listen, "0.0.0.0:7420", --blobs, /var/lib/convoke-blobs]
          envFrom:
            - secretRef: { name: coordinator }
          env:
            - { name: CONVOKE_TLS_CERT, value: /etc/convoke/tls/cert.pem }
            - { name: CONVOKE_TLS_KEY, value: /etc/convoke/tls/key.pem }
            # The system's authorities, and ours for Redis.
            - { name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/convoke/ca" }
            # For `kubectl exec deploy/coordinator -- convoke ...`.
            - { name: CONVOKE_SERVER, value: "https://localhost:7420" }
            - { name: CONVOKE_SERVER_CA, value: /etc/convoke/ca/ca.pem }
          ports:
            - { name: https, containerPort: 7420 }
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            # Scripts may take 4 GiB between them.
            limits: { memory: 6Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: ca, mountPath: /etc/convoke/ca, readOnly: true }
            - { name: tls, mountPath: /etc/convoke/tls, readOnly: true }
            - { name: state, mountPath: /var/lib/convoke }
            - { name: config, mountPath: /var/lib/convoke/config.toml, subPath: config.toml, readOnly: true }
            - { name: blobs, mountPath: /var/lib/convoke-blobs }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: ca
          secret: { secretName: ca }
        - name: tls
          secret: { secretName: coordinator-tls }
        - name: config
          configMap: { name: config }
        - name: blobs
          persistentVolumeClaim: { claimName: blobs }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
