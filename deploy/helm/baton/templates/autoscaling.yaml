{{- $scaling := .Values.executor.autoscaling }}
{{- if $scaling.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}-executor
spec:
  scaleTargetRef: { name: {{ .Release.Name }}-executor }
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  pollingInterval: 10
  triggers:
    # KEDA divides the gauge by targetValue, and rounds up. Every coordinator reports the whole cluster's.
    - type: metrics-api
      metadata:
        url: http://{{ .Release.Name }}-coordinator.{{ .Release.Namespace }}:7420/metrics
        format: prometheus
        valueLocation: baton_server_slots_wanted
        targetValue: {{ quote .Values.executor.slots }}
        authMode: bearer
      authenticationRef: { name: {{ .Release.Name }}-metrics }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ .Release.Name }}-metrics
spec:
  secretTargetRef:
    - { parameter: token, name: {{ include "baton.secret" . }}, key: {{ quote $scaling.tokenKey }} }
{{- end }}
