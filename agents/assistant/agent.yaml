# To change this agent, save what `toolbay agent assistant --show-config` prints as
# agents/assistant/agent.yaml beside your toolbay.yaml.
version: 1
preset: assistant
description: Answers from a folder of notes and documents, and writes new ones.
prompt_file: prompt.md
