apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      # Agents can read a worker's files, but not its environment. So no secret is mounted, this one included.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A drain lets requests and tools in flight finish.
      terminationGracePeriodSeconds: 900
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Landlock needs no privilege, only a profile that allows its three system calls.
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: convoke
          args: [worker, --metrics-listen, "0.0.0.0:7421"]
          envFrom:
            - secretRef: { name: worker }
            # Until the coordinator has made this token, the pod waits.
            - secretRef: { name: worker-token }
            - secretRef: { name: providers }
          env:
            - { name: CONVOKE_SERVER, value: "https://coordinator:7420" }
            - { name: CONVOKE_SERVER_CA, value: /etc/convoke/ca/ca.pem }
            # The system's authorities, and ours for Redis.
            - { name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/convoke/ca" }
            - { name: CONVOKE_SLOTS, value: "16" }
          ports:
            - { name: metrics, containerPort: 7421 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 3
          # Convoke itself needs little. Size these for the builds and tests that its agents run.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: ca, mountPath: /etc/convoke/ca, readOnly: true }
            - { name: state, mountPath: /var/lib/convoke }
            - { name: config, mountPath: /var/lib/convoke/config.toml, subPath: config.toml, readOnly: true }
            - { name: home, mountPath: /home/convoke }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: ca
          secret: { secretName: ca }
        - name: config
          configMap: { name: config }
        - { name: state, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
