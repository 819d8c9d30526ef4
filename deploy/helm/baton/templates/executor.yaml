{{- $labels := include "baton.labels" (list . "executor") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-executor
spec:
  replicas: {{ .Values.executor.replicas }}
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
      terminationGracePeriodSeconds: {{ add .Values.executor.drainSeconds 15 }}
      containers:
        - name: executor
          image: {{ .Values.executor.image | default .Values.image | quote }}
          args: {{ concat (list "join" "--ephemeral" (print "--drain-timeout=" .Values.executor.drainSeconds "s")) .Values.executor.args | toJson }}
          env:
            - { name: BATON_URL, value: "http://{{ .Release.Name }}-coordinator:7420" }
            - name: BATON_JOIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "baton.secret" . }}, key: BATON_JOIN_TOKEN }
          resources: {{ toJson .Values.executor.resources }}
          {{- include "baton.container" . | nindent 10 }}
          {{- include "baton.homeMounts" . | nindent 10 }}
