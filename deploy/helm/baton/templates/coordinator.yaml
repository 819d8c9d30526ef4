{{- $labels := include "baton.labels" (list . "coordinator") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-coordinator
spec:
  replicas: {{ .Values.coordinator.replicas }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
    spec:
      {{- include "baton.pod" . | nindent 6 }}
      {{- include "baton.homeVolumes" . | nindent 6 }}
      containers:
        - name: coordinator
          image: {{ include "baton.image" . }}
          args: [up, --no-node, --listen=0.0.0.0, --no-tls, {{ print "--public-url=" .Values.publicUrl | quote }}]
          envFrom:
            - secretRef: { name: {{ include "baton.secret" . }} }
          env:
            - name: BATON_NATS_URL
              value: nats://{{ include "baton.natsHosts" . | replace " " ":4222,nats://" }}:4222
            {{- $storage := .Values.storage }}
            {{- $chosen := dict "BATON_STORAGE_URL" $storage.url "AWS_REGION" $storage.region "AWS_ENDPOINT_URL_S3" $storage.endpoint }}
            {{- if .Values.executor.autoscaling.enabled }}{{ $_ := set $chosen "OTEL_METRICS_EXPORTER" "prometheus" }}{{ end }}
            {{- range .Values.coordinator.env }}{{ $_ := unset $chosen .name }}{{ end }}
            {{- range $name, $value := $chosen }}
            {{- if $value }}
            - { name: {{ $name }}, value: {{ quote $value }} }
            {{- end }}
            {{- end }}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7420 }
          # A migration can take long.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5 }
          lifecycle:
            # The Service takes a moment to stop sending connections here.
            preStop: { exec: { command: [sleep, "5"] } }
          resources: {{ toJson .Values.coordinator.resources }}
          {{- include "baton.container" . | nindent 10 }}
          {{- include "baton.homeMounts" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-coordinator
spec:
  selector: {{ $labels }}
  ports:
    - { name: tcp-api, port: 7420, targetPort: http }
