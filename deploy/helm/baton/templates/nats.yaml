{{- $labels := include "baton.labels" (list . "nats") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-nats
spec:
  serviceName: {{ .Release.Name }}-nats
  replicas: {{ .Values.nats.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "baton.pod" . | nindent 6 }}
      # Losing all that NATS stores loses nothing.
      volumes:
        - { name: data, emptyDir: {} }
      initContainers:
        - name: config
          image: {{ include "baton.image" . }}
          args:
            - nats-config
            - --listen=0.0.0.0:4222
            - --data-dir=/data/accounts
            - --output=/data/nats.conf
            - --cluster=0.0.0.0:6222
            {{- range include "baton.natsHosts" . | splitList " " }}
            - --route={{ . }}:6222
            {{- end }}
          env:
            - name: BATON_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: {{ include "baton.secret" . }}, key: BATON_DATABASE_URL }
            - name: BATON_SECRET_KEY
              valueFrom:
                secretKeyRef: { name: {{ include "baton.secret" . }}, key: BATON_SECRET_KEY, optional: true }
          volumeMounts: [{ name: data, mountPath: /data }]
          {{- include "baton.container" . | nindent 10 }}
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          args: [--config, /data/nats.conf]
          readinessProbe: { tcpSocket: { port: 4222 } }
          volumeMounts: [{ name: data, mountPath: /data }]
          {{- include "baton.container" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ $labels }}
  ports:
    - { name: client, port: 4222 }
    - { name: route, port: 6222 }
---
# The password between servers travels in plain text, and sessions run their commands in the same namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-nats
spec:
  podSelector:
    matchLabels: {{ $labels }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ include "baton.labels" (list . "coordinator") }}
      ports: [{ port: 4222 }]
    - from:
        - podSelector:
            matchLabels: {{ $labels }}
      ports: [{ port: 6222 }]
