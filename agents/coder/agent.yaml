# To change this agent, save what `toolbay agent coder --show-config` prints as
# agents/coder/agent.yaml beside your toolbay.yaml.
version: 1
preset: coding
description: Reads, changes and tests the code of a project.
prompt_file: prompt.md
admin_only: true
tool_files:
  - tools/read_file.yaml
  - tools/write_file.yaml
  - tools/edit_file.yaml
  - tools/list_files.yaml
  - tools/grep.yaml
  - tools/run_command.yaml
workspace_tools:
  plugins: true
