name: run_command
deny: [sudo, shutdown]
approval:
  required: true
  severity: high
  timeout_secs: 600
  on_timeout: deny
