# Your app, with tokentill beside it at http://127.0.0.1:8402. Set both images, then:
#
#   kubectl create secret generic tokentill \
#     --from-literal=TOKENTILL_LEDGER=redis://:PASSWORD@HOST:6379/0 --from-literal=TOKENTILL_ADMIN_TOKEN=TOKEN
#   kubectl apply -f config/deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tokentill
data:
  tokentill.yaml: |
    ledger: ${TOKENTILL_LEDGER}
    admin_token: ${TOKENTILL_ADMIN_TOKEN}
    state_dir: /var/lib/tokentill
    drain_seconds: 120   # keep terminationGracePeriodSeconds 30 s above this, plus your app's own time

    providers:
      mock: {type: mock}   # answers without a vendor; put your own providers here

    models:
      nova-lite:
        provider: mock
        id: amazon.nova-lite-v1:0
        price: {input: 0.06, output: 0.24, cache_read: 0.015}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  clusterIP: None
  selector: {app: app}
---
# A StatefulSet, so that a pod's successor finds the charges that it left waiting in state_dir.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8402"
    spec:
      terminationGracePeriodSeconds: 180
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
      initContainers:
        - name: tokentill
          image: registry.example.com/tokentill:0.1.0
          restartPolicy: Always   # a sidecar: it starts before the app, and stops after it
          args: [serve, --host, 0.0.0.0]   # the kubelet probes the pod's address
          envFrom:
            - secretRef: {name: tokentill}
          ports:
            - {name: tokentill, containerPort: 8402}
          startupProbe:
            httpGet: {path: /readyz, port: 8402}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          readinessProbe:   # remove it if the app should take traffic while the ledger is down
            httpGet: {path: /readyz, port: 8402}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:   # not /readyz: a restart does not cure the ledger
            httpGet: {path: /healthz, port: 8402}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/tokentill, readOnly: true}
            - {name: state, mountPath: /var/lib/tokentill}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: app
          image: registry.example.com/your-app:1.0.0
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8402/v1"}
            - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8402"}
      volumes:
        - name: config
          configMap: {name: tokentill}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
