{{- $labels := include "baton.labels" (list . "executor") }}
{{- $scaling := .Values.executor.autoscaling }}
{{- $drainSeconds := .Values.executor.drainSeconds }}
{{- if kindIs "invalid" $drainSeconds }}{{ $drainSeconds = ternary 3600 20 $scaling.enabled }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-executor
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ .Values.executor.replicas }}
  {{- end }}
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
      terminationGracePeriodSeconds: {{ add $drainSeconds 15 }}
      containers:
        - name: executor
          image: {{ .Values.executor.image | default .Values.image | quote }}
          args: {{ concat (list "join" "--ephemeral" (print "--slots=" .Values.executor.slots) (print "--drain-timeout=" $drainSeconds "s")) .Values.executor.args | toJson }}
          env:
            - { name: BATON_URL, value: "http://{{ .Release.Name }}-coordinator:7420" }
            - name: BATON_JOIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "baton.secret" . }}, key: BATON_JOIN_TOKEN }
            {{- range .Values.executor.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.executor.resources }}
          {{- include "baton.container" . | nindent 10 }}
          {{- include "baton.homeMounts" . | nindent 10 }}
